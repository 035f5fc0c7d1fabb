import pytest

from tests.recognizer.htk_systems import TRANSFORMS, adapting, imported, mlf_rows


def align(cli, shared, systems, name, level, out):
    htk = shared / "htk"
    dictionary = htk / "dict" / ("grammar.dict" if name == "tee" else "hvite.dict")
    options = ["--model", imported(cli, shared, name, systems), "--dict", dictionary, *adapting(shared, name)]
    options += ["--transcripts", htk / "labels/test.words.mlf", "--level", level, "--jobs", 1]
    assert cli("align", htk / "features/mfcc_0_d_a_z", *options, "-o", out).status == 0
    return mlf_rows(out)


def check(ours, theirs):
    assert ours.keys() == theirs.keys() and len(ours) == 5
    for name, rows in theirs.items():
        assert [row[:3] for row in ours[name]] == [row[:3] for row in rows]
        assert [row[3] for row in ours[name]] == pytest.approx([row[3] for row in rows], rel=1e-4)


@pytest.mark.parametrize("name", ["ml", "mono", "streams", "tmix", "tee", "stc", "hlda", *TRANSFORMS])
def test_alignment_gives_hvites_states_and_scores(cli, shared, systems, tmp_path, name):
    ours = align(cli, shared, systems, name, "state", tmp_path / "out.mlf")
    theirs = mlf_rows(shared / f"htk/results/align/{name}.mlf")
    check(ours, theirs)
    assert {n: [r[4:5] for r in rows] for n, rows in ours.items()} == {
        n: [r[4:5] for r in rows] for n, rows in theirs.items()
    }


def test_skipped_tee_models_have_no_frames_and_the_score_of_the_skip(cli, shared, systems, tmp_path):
    ours = align(cli, shared, systems, "tee", "phone", tmp_path / "out.mlf")
    check(ours, mlf_rows(shared / "htk/results/align/tee.phones.mlf"))


@pytest.mark.parametrize("grammar", ["an4.wdnet", "an4.gram"])
def test_a_grammar_gives_hvites_words_and_scores(cli, shared, systems, tmp_path, grammar):
    htk, recognizer, out = shared / "htk", tmp_path / "recognizer", tmp_path / "out.mlf"
    options = ["--dict", htk / "dict/grammar.dict", "--grammar", htk / "grammar" / grammar, "-o", recognizer]
    assert cli("compile", "--model", imported(cli, shared, "ml", systems), *options).status == 0
    options = ["--lm-scale", 15, "--word-penalty", -30, "--beam", 1000, "--jobs", 1, "-o", out]
    assert cli("decode", recognizer, htk / "features/mfcc_0_d_a_z", *options).status == 0
    ours, theirs = mlf_rows(out), mlf_rows(htk / "results/decode/hvite.grammar.mlf")
    # Our last word takes in the closing pause, which HVite leaves out.
    check(*({name: rows[:-1] for name, rows in result.items()} for result in (ours, theirs)))
    assert all(ours[name][-1][2] == rows[-1][2] for name, rows in theirs.items())
