"""Tiny networks, trained on three minutes of synthetic speech, and everything that takes one."""

import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from tests.experiment.small import RECIPE
from wfst_asr.acoustic import NetworkModel, load_model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.corpus import read_corpus, read_transcripts, read_words, score
from wfst_asr.experiment import read_recipe, read_results, run_recipe
from wfst_asr.experiment.evaluation import load_pass
from wfst_asr.features import read_audio
from wfst_asr.recognizer import Recognizer, Stream

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from wfst_asr.training.network import export, trainer  # noqa: E402
from wfst_asr.training.network.layers import ConvNetwork  # noqa: E402

NETWORK = """
[network-model]
type = "network"
after = "si"
width = 48
blocks = 1
states = 90
filters = 16
passes = 60
learning_rate = 0.02
noise = 0.1
[network]
type = "decode"
tune = false
lm_scale = 12
beam = 150
lattice_beam = 40
[within]
type = "acoustic-rescore"
lattices = "si"
tune = false
[both]
type = "combine"
systems = ["si", "network"]
"""


def run(corpus, out, settings=None, until=None):
    (out.parent / "network.toml").write_text(RECIPE + NETWORK)
    recipe = read_recipe(out.parent / "network.toml").with_settings(settings or {})
    with workers(1):
        return run_recipe(recipe, corpus=corpus, out=out, until=until)


def folder_of(out, name):
    return next(out / each["folder"] for each in read_results(out)["stages"] if each["name"] == name)


@pytest.fixture(scope="module")
def trained(small_corpus, clean_run, tmp_path_factory):
    out = shutil.copytree(clean_run, tmp_path_factory.mktemp("network") / "exp")
    run(small_corpus, out)
    return out


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "exp")


@pytest.fixture(scope="module")
def recognizer(trained):
    return load_pass(folder_of(trained, "network"))[0].recognizer


def test_the_network_learns_and_its_passes_recognize(trained):
    rates = {system["name"]: system["wer"] for system in read_results(trained)["systems"]}
    assert max(rates["network"], rates["within"], rates["both"]) < 50, rates
    report = (trained / "report.html").read_text()
    assert "MMI objective" in report and "log probability of the states" in report
    assert not list((trained / "cache").glob("checkpoint*"))


def test_cross_entropy_alone_learns_too(small_corpus, copy):
    results = run(small_corpus, copy, {"network-model.criterion": "cross-entropy"}, "network")
    assert results["systems"][-1]["wer"] < 60
    assert "MMI objective" not in (folder_of(copy, "network-model") / "stage.json").read_text()


def test_an_interrupted_run_resumes_to_the_same_network(small_corpus, copy, tmp_path, monkeypatch):
    settings, other = {"network-model.passes": 13}, shutil.copytree(copy, tmp_path / "other")
    train_on, pools = trainer.Trainer._train_on, []

    def interrupted(self, pool):
        pools.append(pool)
        if len(pools) == 2:
            raise KeyboardInterrupt
        train_on(self, pool)

    run(small_corpus, other, settings, "network-model")
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer.Trainer, "_train_on", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(small_corpus, copy, settings, "network-model")
    run(small_corpus, copy, settings, "network-model")
    assert len(pools) == 3  # The first of the two pools isn't trained on again.
    resumed, straight = ((folder_of(out, "network-model") / "model").read_bytes() for out in (copy, other))
    assert resumed == straight


def test_a_gaussian_stage_after_the_network_says_what_it_needs(small_corpus, copy):
    (copy.parent / "more.toml").write_text(RECIPE + NETWORK + "[ml]\n")
    with pytest.raises(WfstAsrError, match="needs a Gaussian model"):
        run_recipe(read_recipe(copy.parent / "more.toml"), corpus=small_corpus, out=copy)


def test_transforms_for_a_network_are_refused_before_any_decoding(small_corpus, copy):
    with pytest.raises(WfstAsrError, match="`transforms` needs a Gaussian model"):
        run(small_corpus, copy, {"within.transforms": "si"})


def test_the_exported_network_gives_what_pytorch_does():
    torch.manual_seed(0)
    network, output = ConvNetwork(22, 3, 64, 2, 0.1), torch.nn.Conv2d(64, 200, 1)
    network(torch.randn(4, 60, 22))  # This gives batch normalisation statistics to fold in.
    features, priors = 3 * torch.randn(150, 22), np.linspace(-7, -3, 200)
    session = onnxruntime.InferenceSession(export.to_onnx(network, output, priors).tobytes())
    (found,) = session.run(None, {"features": features.numpy()})
    expected = output(network.eval()(features[None]))[0, :, :, 0].T.log_softmax(1).detach().numpy() - priors
    np.testing.assert_allclose(found, expected, atol=0.03)


def test_streams_and_long_utterances_get_the_same_scores(recognizer):
    model, random = recognizer.model, np.random.default_rng(0)
    features = random.normal(0, 3, (1100 * model.stride + 1, model.front_end.dimension)).astype(np.float32)
    whole, stream = model.scores(features).matrix(), model.score_stream()
    pieces = np.split(features, np.sort(random.integers(len(features), size=300)))
    parts = [stream(piece, piece is pieces[-1]) for piece in pieces]
    assert whole.shape == (1100, model.hmms.state_count)
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-2)
    assert model.scores(features[:1]).frame_count == 0


def test_a_stream_hears_the_words_of_the_whole_utterance(small_corpus, recognizer):
    samples, rate = read_audio(read_corpus(small_corpus / "dev")[0].path)
    front_end = recognizer.model.front_end
    statics = front_end.statics(samples, rate)
    stream = Stream(recognizer, rate, detect_speech=False)
    for piece in np.array_split(samples, 30):
        stream.feed(piece)
        so_far = stream.current().words
    assert so_far
    expected = recognizer.decode_features(front_end.finish(statics)).transcript.words
    assert len(expected) > 2 and score({"": expected}, {"": stream.finish().transcript.words}).errors <= 1


def test_commands_take_the_network_without_pytorch(small_corpus, trained, tmp_path):
    model, dev = folder_of(trained, "network-model") / "model", small_corpus / "dev"
    system = ["--model", model, "--dict", small_corpus / "lexicon.txt"]
    commands = [
        ["compile", *system, "--lm", folder_of(trained, "lm") / "lm", "-o", tmp_path / "recognizer"],
        ["decode", tmp_path / "recognizer", dev, "-o", tmp_path / "words.txt", "--jobs", 1],
        ["align", dev, *system, "-o", tmp_path / "aligned.json", "--jobs", 1],
    ]
    script = f"""
import sys
sys.modules["torch"] = sys.modules["onnx"] = None
from wfst_asr.cli.main import main
for command in {[list(map(str, command)) for command in commands]}:
    try:
        main(command)
    except SystemExit as stop:
        assert not stop.code, command
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert isinstance(load_model(model), NetworkModel)
    assert isinstance(Recognizer.load(tmp_path / "recognizer").model, NetworkModel)
    spoken = {each.name: each.words for each in read_corpus(dev)}
    assert score(spoken, read_words(tmp_path / "words.txt")).wer < 50
    assert {each.name: each.words for each in read_transcripts(tmp_path / "aligned.json")} == spoken
