import numpy as np
import pytest

from tests.experiment.small import RECIPE, write_corpus
from tests.lattice.cases import random_lattice, routes
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.experiment import read_recipe, run_recipe
from wfst_asr.experiment.evaluation import load_output, load_pass
from wfst_asr.language import causal
from wfst_asr.language.causal import CausalLm
from wfst_asr.lattice import read

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = ["<end>", "<unk>", "a", "b", "c", "the", "cat"]
SENTENCES = [("a", "b", "c"), ("a", "b"), ("a", "c", "c", "b"), (), ("b", "a"), ("a", "b")]


def tiny(folder, kind="GPT2Config"):
    """A network with random weights, and a tokenizer of whole words in small letters."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({token: number for number, token in enumerate(TOKENS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", unk_token="<unk>"
    )
    tokenizer.save_pretrained(folder)
    sizes = {
        "vocab_size": len(TOKENS),
        "hidden_size": 16,
        "n_layer": 2,
        "n_head": 2,
        "initializer_range": 0.3,
    }
    config = getattr(transformers, kind)(**sizes, n_positions=64, bos_token_id=0, eos_token_id=0)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("tiny"))


def plain_scores(source, sentences):
    """One sentence at a time, in float32, by transformers' own loss."""
    network = transformers.AutoModelForCausalLM.from_pretrained(source).eval()
    rows = [torch.tensor([[0, *map(TOKENS.index, words), 0]]) for words in sentences]
    return [-network(row, labels=row).loss.item() * (row.shape[1] - 1) for row in rows]


@pytest.mark.parametrize(("kind", "trees"), [("GPT2Config", True), ("BloomConfig", False)])
def test_a_batch_scores_as_its_sentences_do_alone(tmp_path, kind, trees):
    lm = CausalLm(tiny(tmp_path, kind))
    assert lm(SENTENCES) == pytest.approx(plain_scores(lm.source, SENTENCES), abs=0.1)
    assert lm._network.takes_trees == trees


def test_a_large_batch_is_cut_into_trees(source, monkeypatch):
    monkeypatch.setattr(causal, "_TREE_TOKENS", 4)
    assert CausalLm(source)(SENTENCES) == pytest.approx(plain_scores(source, SENTENCES), abs=0.1)


def test_words_take_the_case_that_the_lm_knows(source):
    lm = CausalLm(source)
    np.testing.assert_array_equal(
        lm([[word.upper() for word in words] for words in SENTENCES]), lm(SENTENCES)
    )


def test_misuse_is_named(source, tmp_path):
    with pytest.raises(WfstAsrError, match="at most 64 tokens"):
        CausalLm(source)([["a"] * 64])
    with pytest.raises(WfstAsrError, match="batch=True"):
        random_lattice(0).rescore_nbest(CausalLm(source))
    with pytest.raises(WfstAsrError, match="can't be loaded"):
        CausalLm(str(tmp_path)).loaded()


def test_the_command_interpolates_with_the_old_scores(cli, source, tmp_path):
    lattice = random_lattice(2).determinize()
    lattice.write(tmp_path / "in.lats")
    options = "--neural-lm", source, "--sentences", 4, "-o", tmp_path / "out.lats"
    assert cli("lattice", "rescore", tmp_path / "in.lats", *options).status == 0
    result, best = read(tmp_path / "out.lats"), routes(lattice)[0]
    (new,) = [result.lm[route.links].sum() for route in routes(result) if route.words == best.words]
    (neural,) = plain_scores(source, [[word.lower() for word in best.words]])
    assert new == pytest.approx((neural + lattice.lm[best.links].sum()) / 2, abs=0.1)


def test_the_stage_scores_each_lattice_once_while_it_tunes(tmp_path, monkeypatch):
    write_corpus(tmp_path)
    tiny(tmp_path / "tiny")
    stages = '[si]\ntype = "decode"\ntune = false\n[neural-rescore]\nmodel = "tiny"\nsentences = 5\n'
    (tmp_path / "recipe.toml").write_text(RECIPE[: RECIPE.index("[tri]")] + stages)
    batches, score = [], CausalLm.__call__
    monkeypatch.setattr(CausalLm, "__call__", lambda lm, batch: batches.append(batch) or score(lm, batch))
    results = run_recipe(read_recipe(tmp_path / "recipe.toml"), corpus=tmp_path, out=tmp_path / "exp")
    before, after = (tmp_path / "exp" / stage["folder"] for stage in results["stages"][-2:])
    work, old = load_pass(after)[0], load_output(before, "dev").lattices
    assert len(batches) == len(old) == 12
    for name, transcript in load_output(after, "dev").transcripts.items():
        expected = (
            old[name].rescore(work.lm, weight=work.weight, sentences=5).replace(scales=work.scales).best()
        )
        assert transcript.score == pytest.approx(expected.score, abs=0.1)
