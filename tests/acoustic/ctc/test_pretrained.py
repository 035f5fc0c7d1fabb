"""transformers' CTC networks: tiny ones with random weights, and a real one where that is asked for."""

import json
import os
import sys

import numpy as np
import pytest
import soundfile

from tests.experiment.small import write_corpus
from wfst_asr.acoustic import CtcModel, load_model
from wfst_asr.acoustic.ctc import pretrained
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.corpus import read_corpus, read_words, score
from wfst_asr.experiment import read_results

UNITS = ["<pad>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
CONFIGS = {
    "Wav2Vec2Config": {},
    "WavLMConfig": {"feat_extract_norm": "layer", "do_stable_layer_norm": True},
}


@pytest.fixture(autouse=True)
def one_thread():
    """torch's threads wait for each other busily, which takes minutes beside other tests."""
    with workers(1):
        yield


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


def tiny(transformers, folder, kind="Wav2Vec2Config", **saving):
    import torch

    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1, "conv_dim": [16] * 7}
    config = getattr(transformers, kind)(
        vocab_size=len(UNITS), num_attention_heads=2, num_conv_pos_embeddings=8, **sizes, **CONFIGS[kind]
    )
    torch.manual_seed(0)
    transformers.AutoModelForCTC.from_config(config).save_pretrained(folder, **saving)
    (folder / "vocab.json").write_text(json.dumps({unit: number for number, unit in enumerate(UNITS)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=bool(CONFIGS[kind])).save_pretrained(folder)
    return folder


def noise(seconds):
    return 0.1 * np.random.default_rng(int(100 * seconds)).normal(size=int(16000 * seconds)).astype(
        np.float32
    )


@pytest.mark.parametrize("kind", CONFIGS)
def test_batches_in_reduced_precision_give_the_networks_own_outputs(transformers, kind, tmp_path):
    import torch

    model = load_model(tiny(transformers, tmp_path, kind))
    assert (model.frame_ticks, model.alphabet.units, model.alphabet.blank) == (200_000, tuple(UNITS), 0)
    recordings = [noise(seconds) for seconds in (0.5, 0.21, 0.37)]
    found = pretrained.pretrained_network(model.source).log_probabilities(
        [(x, 16000) for x in recordings], 200_000
    )
    network = transformers.AutoModelForCTC.from_pretrained(tmp_path).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(tmp_path)
    for samples, matrix in zip(recordings, found, strict=True):
        with torch.no_grad():
            logits = network(**extractor(samples, sampling_rate=16000, return_tensors="pt")).logits[0]
        assert matrix == pytest.approx(logits.log_softmax(-1).numpy(), abs=0.06)


def test_batches_side_by_side_give_the_same_outputs(transformers, tmp_path):
    network = pretrained.PretrainedNetwork(str(tiny(transformers, tmp_path)))
    recordings = [(noise(seconds), 16000) for seconds in (0.5, 0.21, 0.37, 0.3)]
    alone = network.log_probabilities(recordings, 200_000)
    with workers(2):
        assert all(map(np.array_equal, network.log_probabilities(recordings, 200_000), alone, strict=True))


def test_windows_over_long_audio_keep_each_frame_once(transformers, tmp_path, monkeypatch):
    network = pretrained.PretrainedNetwork(str(tiny(transformers, tmp_path)))
    monkeypatch.setattr(network, "_run", lambda batch: [samples[:-80:320, None] for samples in batch])
    for seconds in (39, 40.01, 100):
        ramp = np.arange(int(16000 * seconds), dtype=np.float32)
        [frames] = network.log_probabilities([(ramp, 16000)], 200_000)
        assert np.array_equal(frames[:, 0], ramp[:-80:320])


def test_pickled_weights_and_a_models_own_code_are_never_loaded(transformers, tmp_path):
    import torch
    from safetensors.torch import load_file

    folder = tiny(transformers, tmp_path / "pickled")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(WfstAsrError, match="safetensors"):
        load_model(folder)
    folder = tiny(transformers, tmp_path / "code")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCTC": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(WfstAsrError, match="can't be loaded"):
        load_model(folder)
    assert not (tmp_path / "ran").exists()


def test_the_missing_extra_gets_its_remedy(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("compile", "--model", "someone/network", "-o", "out")
    assert (status, err.count("\n")) == (1, 1)
    assert 'pip install ".[neural]"' in err


def test_a_mistyped_path_is_not_taken_for_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exp").mkdir()
    monkeypatch.setattr(CtcModel, "pretrained", None)
    with pytest.raises(WfstAsrError, match="No such file"):
        load_model("exp/modle")


def test_a_recipe_decodes_with_a_network_and_stores_its_recognizer(transformers, cli, tmp_path):
    corpus, network = write_corpus(tmp_path / "corpus"), tiny(transformers, tmp_path / "tiny")
    stages = f'[pretrained]\nmodel = "{network}"\n[lm]\norder = 2\n[first]\ntype = "decode"\n'
    stages += "beam = 3\nlattice_beam = 1\n[mbr]\ntune = false"
    (corpus / "recipe.toml").write_text(f'[corpus]\ndev = "dev"\n{stages}')
    assert (
        cli("run", corpus / "recipe.toml", "--corpus", corpus, "--out", tmp_path / "exp", "--jobs", 1).status
        == 0
    )
    first, _ = read_results(tmp_path / "exp")["systems"]
    assert 0.2 < first["scales"]["lm"] < 0.8
    assert (
        cli("decode", tmp_path / "exp/recognizer", corpus / "dev/dev01/dev01-01.wav", "--jobs", 1).status == 0
    )


@pytest.mark.skipif(
    "WFST_ASR_TEST_NETWORK" not in os.environ, reason="set WFST_ASR_TEST_NETWORK to download one"
)
def test_a_real_network_transcribes_a_long_recording_with_pauses(shared, cli, tmp_path):
    utterances = read_corpus(shared / "corpora/librispeech/dev-clean-1h")[:3]
    parts = [part for each in utterances for part in (soundfile.read(each.path)[0], np.zeros(30 * 16000))]
    soundfile.write(tmp_path / "talk.wav", np.concatenate(parts), 16000)
    out = tmp_path / "talk.ctm"
    assert (
        cli(
            "transcribe", "--model", os.environ["WFST_ASR_TEST_NETWORK"], tmp_path / "talk.wav", "-o", out
        ).status
        == 0
    )
    assert score({"talk": [word for each in utterances for word in each.words]}, read_words(out)).wer < 15
    assert all(0 < float(line.split()[5]) <= 1 for line in out.read_text().splitlines())
