"""`wfst-asr init`, on synthetic speech in several layouts and scripts."""

import re
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
import soundfile

from tests.experiment.small import DEMO, write_recordings
from wfst_asr.corpus.normalize import split_characters
from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.spelling import spelled_lexicon
from wfst_asr.experiment.starter import writing as starter
from wfst_asr.experiment.starter.survey import survey
from wfst_asr.language.lexicon.dictionary import read_dictionary

CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Three minutes in a folder with an awkward name, written as sentences in Cyrillic letters."""
    folder = tmp_path_factory.mktemp("own") / 'мои "записи" \\ #1'
    write_recordings(
        folder, "train", 8, 9, text=lambda words: " ".join(words).translate(CYRILLIC).capitalize() + "."
    )
    return folder


@pytest.fixture
def init_and_run(cli, tmp_path, monkeypatch):
    """Gives the recipe's stages and the results, having run it from another folder."""

    def run(corpus, *options):
        monkeypatch.chdir(corpus.parent)
        assert cli("init", corpus.name, *options, "-o", tmp_path / "own.toml").status == 0
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        outcome = cli("run", "../own.toml", "--jobs", 1)
        assert outcome.status == 0, outcome.err
        return read_recipe(tmp_path / "own.toml").stages, read_results("exp/own")

    return run


def test_a_few_minutes_in_another_script_train_without_a_dictionary(recordings, init_and_run):
    stages, results = init_and_run(recordings)
    assert list(stages) == ["corpus", "lexicon", "lm", "features", "mono", "si"]
    assert results["systems"][-1]["wer"] < 75
    words = list(read_dictionary("exp/own/lexicon.txt"))
    assert "тхе" in words and len({word.lower() for word in words}) == len(words)
    found = survey(recordings)
    assert found.speakers("dev") and not found.speakers("dev") & found.speakers("train")


def test_words_that_the_dictionary_lacks_are_guessed(small_corpus, tmp_path, init_and_run):
    lines = (DEMO / "lexicon.txt").read_text().splitlines()
    (tmp_path / "part.txt").write_text("\n".join(line for line in lines if not line.startswith("kettle")))
    stages, results = init_and_run(small_corpus, "--dict", tmp_path / "part.txt")
    assert (stages["corpus"].train, stages["corpus"].dev) == ("train", "dev")
    assert "kettle" in read_dictionary("exp/own/lexicon.txt") and results["systems"][-1]["wer"] < 50


def test_a_flat_folder_of_telephone_speech_with_a_bad_file(recordings, tmp_path, cli):
    (flat := tmp_path / "flat").mkdir()
    for path in recordings.rglob("*.wav"):
        soundfile.write(flat / path.name, soundfile.read(path)[0][::2], 8000)
        shutil.copy(path.with_suffix(".txt"), flat)
    (flat / "train02-02.wav").write_bytes(b"RIFF")
    outcome = cli("init", flat, "-o", tmp_path / "own.toml")
    stages = read_recipe(tmp_path / "own.toml").stages
    assert "leaving out train02-02" in outcome.err and stages["corpus"].exclude == ["train02-02"]
    assert stages["corpus"].speaker_in_name and stages["features"].front_end == {"sample_rate": 8000}


def test_files_may_have_the_same_names_in_each_speakers_folder(tmp_path, cli):
    write_recordings(tmp_path / "own" / "train", "train", 3, 3, name=lambda utterance: utterance.name[-2:])
    write_recordings(tmp_path / "own" / "spare", "dev", 1, 1)
    assert "spare isn't used" in cli("init", tmp_path / "own", "-o", tmp_path / "own.toml").err
    found = survey(tmp_path / "own")
    assert {each.name for each in found.sets.train + found.sets.dev} >= {"train01-01", "train02-01"}
    assert found.speakers("train") | found.speakers("dev") == {"train01", "train02", "train03"}


def test_stages_and_sizes_grow_with_the_speech(recordings, tmp_path, monkeypatch):
    found, recipes = survey(recordings), []
    for hours in (0.03, 0.15, 0.5, 5, 100):
        factor, words = hours / found.hours("train"), max(1, round(hours * 20))
        train = [replace(each, words=each.words * words) for each in found.sets.train]
        scaled = replace(
            found,
            sets=found.sets._replace(train=train),
            seconds={n: s * factor for n, s in found.seconds.items()},
        )
        monkeypatch.setattr(starter, "survey", lambda *_, scaled=scaled, **__: scaled)
        starter.write_recipe(recordings, tmp_path / "own.toml", force=True)
        recipes.append(read_recipe(tmp_path / "own.toml").stages)
    sizes = [max(getattr(stage, "gaussians", 0) for stage in stages.values()) for stages in recipes]
    assert sizes == sorted(set(sizes)) and sizes[0] < 300 and sizes[-1] == 100_000
    assert all(set(less) < set(more) for less, more in pairwise(recipes))
    assert {"sat", "adapt", "mpe", "rescored", "final"} <= set(recipes[-1])
    offered = re.sub(r"(?m)^# (\[network|type = )", r"\1", (tmp_path / "own.toml").read_text())
    (tmp_path / "own.toml").write_text(offered)
    assert read_recipe(tmp_path / "own.toml").sources()["rescored"]["output"] == "network"


def test_the_stages_for_a_large_corpus_run(small_corpus, init_and_run, monkeypatch):
    monkeypatch.setattr(starter, "HOURS_NEEDED", dict.fromkeys(starter.HOURS_NEEDED, 0))
    monkeypatch.setattr(starter, "_WORDS_FOR_ORDER", {4: 0})
    systems = init_and_run(small_corpus, "--dict", DEMO / "lexicon.txt")[1]["systems"]
    assert systems[-1]["passes"][:3] == ["first-pass", "adapt", "adapted"]
    assert systems[-1]["passes"][3:] == ["discriminative", "rescored", "final"] and systems[-1]["wer"] < 60


def test_htk_feature_files_with_a_list_and_an_mlf(small_corpus, tmp_path, cli, init_and_run):
    corpus = tmp_path / "htk"
    assert cli("features", small_corpus / "train", "-o", corpus / "mfc").status == 0
    (corpus / "all.scp").write_text(
        "".join(f"mfc/{path.name}\n" for path in sorted(corpus.glob("mfc/train*")))
    )
    labels = (
        ['"*/' + path.stem + '.lab"', *path.read_text().split(), "."]
        for path in small_corpus.glob("train/*/*.txt")
    )
    (corpus / "words.mlf").write_text("\n".join(["#!MLF!#", *map("\n".join, labels)]))
    stages, results = init_and_run(corpus / "all.scp", "--dict", DEMO / "lexicon.txt")
    assert not stages["features"].front_end["from_audio"] and results["systems"][-1]["wer"] < 60


def test_text_without_spaces_is_recognized_by_characters(tmp_path, init_and_run):
    characters = {}

    def chinese(words):
        return "".join(characters.setdefault(word, chr(0x4E00 + len(characters))) for word in words) + "。"

    write_recordings(tmp_path / "one", "train", 1, 19, text=chinese)
    stages, results = init_and_run(tmp_path / "one")
    assert stages["corpus"].characters and results["systems"][-1]["correct"] > 0


def test_an_edited_recipe_is_not_replaced_unasked(recordings, tmp_path, cli):
    arguments = "init", recordings, "-o", tmp_path / "own.toml"
    assert cli(*arguments).status == cli(*arguments).status == 0
    (tmp_path / "own.toml").write_text("# mine")
    assert "--force" in cli(*arguments).err and (tmp_path / "own.toml").read_text() == "# mine"
    assert cli(*arguments, "--force").status == 0


def test_what_cannot_work_is_refused_with_the_cause(recordings, tmp_path, cli):
    untranscribed = shutil.copytree(recordings, tmp_path / "bare", ignore=shutil.ignore_patterns("*.txt"))
    for arguments, cause in [
        ([untranscribed], "no transcripts"),
        ([tmp_path / "absent"], "there is no corpus at"),
        ([recordings / "train01" / "train01-01.wav"], "at least two utterances"),
        ([recordings, "--dict", DEMO / "lexicon.txt"], "none of the words"),
    ]:
        outcome = cli("init", *arguments, "-o", tmp_path / "own.toml")
        assert outcome.status == 1 and cause in outcome.err
    assert not (tmp_path / "own.toml").exists()


def test_scripts_without_spaces_or_with_syllables_get_small_units():
    assert split_characters(["你好，GPU世界。", "[noise]", "ที่นี่"]) == (
        "你",
        "好",
        "GPU",
        "世",
        "界",
        "[noise]",
        "ที่",
        "นี่",
    )
    assert [len(entry.phones) for entry in spelled_lexicon(["한글", "é"]).pronunciations()] == [6, 1]
