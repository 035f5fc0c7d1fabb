from collections import Counter

import pytest

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.job import Sets
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe

TIED = """
extends = "digits:words"
[corpus]
repeats = 2
hold_out = 0.2
hold_out_speaker = "theo"
[features]
speeds = [1.0]
[words]
gaussians = 200
iterations = 5
flat_iterations = 3
[tying]
streams = [13, 26]
stream_weights = [0.8, 1.1]
codebook = [12, 16]
codebook_level = "phone"
variances = "phone"
[ml]
iterations = 2
[decode]
tune = false
lattices = false
"""


def test_digits_with_a_speaker_held_out_and_tied_mixtures(shared, tmp_path):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    corpus.mkdir()
    for path in (shared / "corpora/fsdd/recordings").iterdir():
        _, speaker, take = path.stem.split("_")
        if speaker in ("jackson", "lucas", "theo") and 4 <= int(take) < 15:
            (corpus / path.name).symlink_to(path)
    (tmp_path / "tied.toml").write_text(TIED)
    (system,) = run_recipe(read_recipe(tmp_path / "tied.toml"), corpus=corpus, out=out)["systems"]
    assert (system["words"], system["recordings"]) == (20, 10) and system["dev"]["wer"] < 15
    assert system["recordings_missed"] == len(system["missed"]) <= system["errors"]

    sets = Sets.load(next(out.glob("stages/corpus-*")))
    train, dev, test = (Counter(r for each in part for r in sets.recordings[each.name]) for part in sets[:3])
    assert test == {f"{digit}_theo_4": 2 for digit in range(10)}
    assert {name[2:] for name in dev} == {"jackson_5", "jackson_6", "lucas_5", "lucas_6"}
    assert len(train) == 160 and not train.keys() & dev.keys()

    model = Model.load(out / "model")
    assert model.stream_weights[0] == pytest.approx([0.8, 1.1])
    assert [len(stream.variances) for stream in model.streams] == [11, 11]
    assert all(len(stream.gaussians) > 3 * stream.gaussian_count for stream in model.streams)
    with pytest.raises(WfstAsrError, match="no speaker nobody"):
        run_recipe(read_recipe("digits", {"corpus.hold_out_speaker": "nobody"}), corpus=corpus, out=out)


def test_a_recording_is_missed_if_any_string_loses_it(tmp_path):
    strings = {"x": ("ONE", "TWO", "SIX"), "y": ("SIX", "ONE")}
    dev = [Utterance(name, tmp_path, "speaker", words) for name, words in strings.items()]
    sets = Sets([], dev, [], [], {"x": ["1", "2", "6"], "y": ["6", "1"]})
    figures = sets.figures("dev", {"x": ("NINE", "ONE", "TWO", "SIX"), "y": ("ONE",)})
    assert (figures["errors"], figures["recordings"], figures["missed"]) == (2, 3, ["6"])


@pytest.mark.parametrize("option", ["stream_weights = [1.0]", "streams = [0, 39]", 'means = "word"', ""])
def test_a_tying_stage_that_makes_no_sense_is_refused(tmp_path, option):
    (tmp_path / "bad.toml").write_text(f'extends = "an4:tri"\n[tying]\n{option}\n')
    with pytest.raises(WfstAsrError, match=r"\[tying\]"):
        read_recipe(tmp_path / "bad.toml")


def test_the_bundled_tying_recipe_uses_each_kind():
    stages = [stage for stage in read_recipe("an4-tying").stages.values() if stage.type == "tying"]
    assert all(
        any(getattr(stage, name) for stage in stages)
        for name in ("streams", "codebook", "means", "variances")
    )
