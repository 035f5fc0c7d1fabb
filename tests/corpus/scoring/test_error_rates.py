import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.stats import binom

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus import compare, read_words, score, wer_interval
from wfst_asr.corpus.scoring import edit_distance


def random_sets(seed, words, count=400, longest=14):
    generator = random.Random(seed)
    return [
        {f"s_{n:04d}": generator.choices(words, k=generator.randint(0, longest)) for n in range(count)}
        for _ in range(2)
    ]


@pytest.mark.skipif(not shutil.which("sctk"), reason="sctk is not installed")
@pytest.mark.parametrize("case_sensitive", [False, True])
@pytest.mark.parametrize("words", ["abA", "abcdefgAB"])
def test_alignments_are_sclites(tmp_path, words, case_sensitive):
    references, hypotheses = random_sets(1, words)
    for file, texts in (("ref", references), ("hyp", hypotheses)):
        (tmp_path / file).write_text("".join(f"{' '.join(text)} ({name})\n" for name, text in texts.items()))
    command = "sctk sclite -r ref trn -h hyp trn -i spu_id -o sgml stdout" + " -s" * case_sensitive
    output = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    paths = re.findall(r'<PATH id="\((.*?)\)".*?>\n(.*?)</PATH>', output, re.DOTALL)
    expected = {name: [pair[0] for pair in body.strip().split(":") if pair] for name, body in paths}
    result = score(references, hypotheses, case_sensitive=case_sensitive)
    assert {name: [pair.kind for pair in u.alignment] for name, u in result.utterances.items()} == expected


def test_htk_costs_give_hresults_counts_and_alignments(shared):
    references = read_words(shared / "htk/labels/test.words.mlf")
    hypotheses = read_words(shared / "htk/results/decode/ml.trigram.mlf")
    speakers = {name: name.split("-")[1][:4] for name in references}
    result = score(references, hypotheses, costs="htk", speakers=speakers)
    report = (shared / "htk/results/hresults.ml.trigram.txt").read_text()
    rows = re.findall(r"^([a-z]{4}): .*H= *(\d+), D= *(\d+), S= *(\d+), I= *(\d+)", report, re.MULTILINE)
    ours = {s: (c.correct, c.deletions, c.substitutions, c.insertions) for s, c in result.by_speaker.items()}
    assert ours == {speaker: tuple(map(int, counts)) for speaker, *counts in rows}
    blocks = re.findall(r"transcription: (\S+)\.lab.*\n LAB: (.*)\n REC: (.*)", report)
    assert len(blocks) == result.wrong_utterances == 29
    for name, *lines in blocks:
        pairs = [(pair.reference or "", pair.hypothesis or "") for pair in result.utterances[name].alignment]
        assert lines == ["".join(p[side].ljust(max(map(len, p)) + 1) for p in pairs) for side in (0, 1)]


@pytest.mark.parametrize("costs", ["sclite", "htk"])
def test_the_cost_is_least_and_blocks_change_nothing(costs, monkeypatch):
    sets = random_sets(2, "abcd", count=60, longest=70)
    whole = score(*sets, costs=costs)
    substitution, gap, _ = edit_distance.COSTS[costs]
    for u in whole.utterances.values():
        least = Levenshtein.distance(u.reference, u.hypothesis, weights=(gap, gap, substitution))
        assert substitution * u.substitutions + gap * (u.deletions + u.insertions) == least
    monkeypatch.setattr(edit_distance, "_BLOCK_CELLS", 1)
    assert score(*sets, costs=costs) == whole


def test_missing_and_extra_hypotheses():
    result = score({"a": ["x", "y"], "b": ["z"]}, {"b": ["z", "z"], "c": ["x"]})
    assert (result.deletions, result.insertions, result.wer) == (2, 1, 100)
    assert (result.missing, result.unscored) == (("a",), ("c",))


def test_equivalent_words_chain_and_ignored_words_vanish():
    texts = {"a": ["O", "Été,", "um", "nought"]}, {"a": ["zero", "ÉTÉ", "oh"]}
    result = score(*texts, equivalent=[("O", "OH"), ("ZERO", "NOUGHT"), ("NOUGHT", "OH")], ignore=["UM"])
    assert (result.errors, result.words) == (0, 3)
    assert score(*texts, normalize=False).errors == 4


def test_confusions_come_commonest_first():
    result = score({"a": list("pxmxm")}, {"a": list("txnxn")})
    assert result.confusions() == [(("S", "m", "n"), 2), (("S", "p", "t"), 1)]


def one_word_system(wrong, count=400):
    references = {str(n): ["a"] for n in range(count)}
    speakers = {name: str(int(name) // 40) for name in references}
    return score(references, {str(n): ["b" if n in wrong else "a"] for n in range(count)}, speakers=speakers)


def test_the_interval_is_the_binomials_and_wider_by_speaker():
    result = one_word_system(range(80))
    interval = wer_interval(result)
    assert interval == pytest.approx(binom.ppf([0.025, 0.975], 400, 0.2) / 4, abs=0.26)
    assert np.ptp(wer_interval(result, unit="speaker")) > 3 * np.ptp(interval)


def test_the_paired_test_sees_a_small_steady_gain():
    first = one_word_system(range(80))
    better = compare(first, one_word_system(range(77)))
    assert better.difference == pytest.approx(-0.75)
    # The systems tie only on a draw that has none of the three utterances.
    assert better.p_value == pytest.approx(2 * (1 - 3 / 400) ** 400, abs=0.015)
    assert compare(first, first).p_value == 1
    with pytest.raises(WfstAsrError, match="same references"):
        compare(first, one_word_system([], count=10))
