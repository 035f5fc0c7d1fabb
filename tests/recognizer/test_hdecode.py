import pytest

from tests.recognizer.htk_systems import TRANSFORMS, adapting, imported, mlf_rows
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.corpus.inputs import read_corpus


def compiled(cli, shared, systems, name):
    model, htk = imported(cli, shared, name, systems), shared / "htk"
    out = model.with_suffix(".recognizer")
    if not out.exists():
        options = ["--dict", htk / "dict/hdecode.dict", "--lm", htk / "lm/trigram.arpa.gz"]
        assert cli("compile", "--model", model, *options, "-o", out).status == 0
    return out


@pytest.fixture(scope="module")
def audio(shared):
    return [utterance.path for utterance in read_corpus(shared / "corpora/an4", subset="test")]


@pytest.mark.parametrize("name", ["ml", "stc", "hlda", *TRANSFORMS])
def test_default_beams_give_hdecodes_words_boundaries_and_scores(cli, shared, systems, audio, tmp_path, name):
    options = ["--lm-scale", 15, "--word-penalty", -30, *adapting(shared, name), "-o", tmp_path / "out.mlf"]
    assert cli("decode", compiled(cli, shared, systems, name), *audio, *options).status == 0
    ours, theirs = mlf_rows(tmp_path / "out.mlf"), mlf_rows(shared / f"htk/results/decode/{name}.trigram.mlf")
    same = [each for each in theirs if [row[2] for row in ours[each]] == [row[2] for row in theirs[each]]]
    assert len(theirs) == 130 and len(same) >= 127
    pairs = [pair for each in same for pair in zip(ours[each][:-1], theirs[each][:-1], strict=True)]
    close = [abs(a[0] - b[0]) <= 1 >= abs(a[1] - b[1]) and abs(a[3] / b[3] - 1) < 1e-3 for a, b in pairs]
    # HDecode ends some words early and gives the rest of their score to the next. The next tests show why.
    assert sum(close) > 0.85 * len(pairs)


def test_word_boundaries_are_those_of_forced_alignment(cli, shared, systems, audio, tmp_path):
    decoded, aligned = tmp_path / "decoded.ctm", tmp_path / "aligned.ctm"
    assert cli("decode", compiled(cli, shared, systems, "ml"), *audio, "-o", decoded).status == 0
    options = ["--model", imported(cli, shared, "ml", systems), "--dict", shared / "htk/dict/hdecode.dict"]
    options += ["--subset", "test", "--transcripts", decoded, "-o", aligned]
    assert cli("align", shared / "corpora/an4", *options).status == 0
    ours, theirs = (
        sorted(line.split()[:5] for line in path.read_text().splitlines()) for path in (aligned, decoded)
    )
    assert ours == theirs


def test_hdecodes_other_boundaries_lie_within_the_words_last_phones(cli, shared, systems, tmp_path):
    """HDecode tags a token set before a word's last phone, and stamps the word's end after it.

    Where two sets with one tag meet, it takes the better score but keeps the history that was there.
    So the path is the best one, but the recorded end may be that of another exit from the last phone.
    """
    decoded = shared / "htk/results/decode/ml.trigram.mlf"
    options = ["--model", imported(cli, shared, "ml", systems), "--dict", shared / "htk/dict/hdecode.dict"]
    options += ["--subset", "test", "--transcripts", decoded, "--level", "phone", "--force"]
    assert cli("align", shared / "corpora/an4", *options, "-o", tmp_path / "phones.mlf").status == 0
    aligned, exact = mlf_rows(tmp_path / "phones.mlf"), []
    for name, words in mlf_rows(decoded).items():
        rows = aligned[name]
        firsts = [index for index, row in enumerate(rows) if row[4:] not in ((), ("sil",))]
        for word, following in zip(words[:-1], firsts[1:], strict=True):
            last = next(row for row in reversed(rows[:following]) if row[2] not in ("sp", "sil"))
            exact.append(word[1] == rows[following][0])
            assert exact[-1] or last[0] + 3 <= word[1] <= last[1] + 1
    assert sum(exact) > 0.9 * len(exact)


def test_the_same_speech_in_other_files_gives_the_same_words(cli, shared, systems):
    names = ["clean.wav", "piped.wav", "extensible-24bit.wav", "stereo-44k.flac", "padded-with-zeros.flac"]
    paths = [shared / "inputs" / name for name in [*names, "empty.wav", "ten-ms.wav"]]
    status, out, err = cli("decode", compiled(cli, shared, systems, "ml"), *paths, "--word-penalty", -30)
    spoken = [f"{path.stem} E A O Z FIVE THREE" for path in paths[:5]]  # HDecode too takes the B for an E.
    assert (status, out.splitlines()) == (1, [*spoken, "empty", "ten-ms"])
    assert [line.split(":")[0].strip() for line in err.splitlines() if ".wav" in line] == ["empty", "ten-ms"]


def test_transforms_that_fit_no_speaker_are_not_ignored(cli, shared, systems, audio):
    recognizer, options = compiled(cli, shared, systems, "ml"), ["--transforms", shared / "htk/xforms/cmllr"]
    status, out, err = cli("decode", recognizer, audio[0], *options)
    assert (status, out) == (1, "") and "see --speakers" in err


def test_import_takes_the_rate_of_the_training_audio(cli, shared, systems):
    given = Model.load(imported(cli, shared, "mono", systems, "--sample-rate", "8000")).front_end
    unknown = Model.load(imported(cli, shared, "mono", systems)).front_end
    assert (given.sample_rate, unknown.sample_rate, unknown.highest_rate) == (8000, None, 16000)
