"""Scoring files: sclite's formats, lines without names, scripts and levels."""

import random
import re
import shutil
import subprocess
from itertools import product

import pytest

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError
from wfst_asr.corpus import Segment, Transcript, read_corpus, read_words, score, score_files, write_results
from wfst_asr.corpus.transcripts.transcript import ticks

needs_sclite = pytest.mark.skipif(not shutil.which("sctk"), reason="sctk is not installed")
STM = """;; a comment
call A ann 0 2 <o,f0,female> good { morning / day }
call A ann 2 3 ignore_time_segment_in_scoring
call A ann 4 5 <male> <unk> bye
call B bob 1 3 hello
"""


@pytest.fixture
def scored(tmp_path):
    def run(reference, hypothesis, suffixes=("txt", "txt"), **options):
        paths = tmp_path / f"ref.{suffixes[0]}", tmp_path / f"hyp.{suffixes[1]}"
        for path, text in zip(paths, (reference, hypothesis), strict=True):
            path.write_text(text)
        result = score_files(*paths, **options)
        return result.errors, result.words

    return run


def sclite(folder, arguments):
    """The correct words, substitutions, deletions and insertions of each utterance."""
    command = f"sctk sclite {arguments} -o pralign stdout".split()
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return [tuple(map(int, row.split())) for row in re.findall(r"Scores: \(#C #S #D #I\)(.*)", output)]


def counts(result):
    return [(u.correct, u.substitutions, u.deletions, u.insertions) for u in result.utterances.values()]


def cost(row):
    return 4 * row[1] + 3 * (row[2] + row[3])


def random_alternatives(count):
    generator = random.Random(0)

    def words(most):
        return " ".join(generator.choices("abcd", k=generator.randint(0, most)))

    for _ in range(count):
        groups = [[words(2) for _ in range(generator.randint(1, 3))] for _ in range(generator.randint(1, 4))]
        text = " ".join("{ " + " / ".join(w or "@" for w in g) + " }" if g[1:] else g[0] for g in groups)
        yield groups, text, words(7)


def test_the_best_alternatives_are_those_of_brute_force(tmp_path):
    for groups, text, heard in random_alternatives(60):
        (tmp_path / "ref.trn").write_text(f"{text} (u)")
        least = min(cost(*counts(score({"u": " ".join(each)}, {"u": heard}))) for each in product(*groups))
        assert cost(*counts(score(read_words(tmp_path / "ref.trn"), {"u": heard}))) == least


@needs_sclite
def test_alternatives_cost_what_they_do_in_sclite(tmp_path):
    cases = list(random_alternatives(300))
    for name, column in (("ref", 1), ("hyp", 2)):
        (tmp_path / f"{name}.trn").write_text(
            "".join(f"{c[column]} (s_{n:03})\n" for n, c in enumerate(cases))
        )
    ours = counts(score_files(tmp_path / "ref.trn", tmp_path / "hyp.trn"))
    theirs = sclite(tmp_path, "-r ref.trn trn -h hyp.trn trn -i spu_id")
    assert list(map(cost, ours)) == list(map(cost, theirs))


def test_nested_and_unclosed_alternatives(scored):
    assert scored("a {b/{ c / @ } d} {noise} (u)", "a d {noise} (u)", ("trn", "trn")) == (0, 3)
    with pytest.raises(InputError, match=r"ref\.trn:1: .*no `}` closes"):
        scored("a { b / c (u)", "a (u)", ("trn", "trn"))


def test_an_stm_takes_words_by_channel_and_time(scored, tmp_path):
    ctm = "call 1 0 1 good\ncall 1 1 1 day\ncall 1 2.2 .5 noise\ncall 1 3.5 .2 <unk>\ncall 2 9 1 hello\n"
    assert scored(STM, ctm, ("stm", "ctm")) == (1, 5)
    assert scored(STM, "call-A good day <unk> bye\ncall-B hallo", ("stm", "txt")) == (1, 5)
    survives_damage(tmp_path / "ref.stm", STM, lambda path: score_files(path, tmp_path / "hyp.txt"), 60)


@needs_sclite
def test_sclite_scores_our_ctm_of_a_segmented_corpus_as_we_do(tmp_path):
    generator, files, results = random.Random(1), dict.fromkeys(["segments", "text", "ref.stm"], ""), []
    for recording, side, number in product(("b", "a"), "AB", range(9, -1, -1)):
        name, text = f"{recording}{side}-{number}", " ".join(generator.choices("xyz", k=5))
        files["segments"] += f"{name} {recording}{side} {4 * number} {4 * number + 3}\n"
        files["text"] += f"{name} {text}\n"
        files["ref.stm"] = f"{recording} {side} s {4 * number} {4 * number + 3} {text}\n" + files["ref.stm"]
        starts = sorted(generator.sample(range(12), generator.randint(0, 7)))
        words = (Segment(generator.choice("xyz"), ticks(n / 4), ticks(n / 4 + 0.25)) for n in starts)
        results.append(Transcript(name, tuple(words)))
    files["ref.stm"] = "".join(sorted(files["ref.stm"].splitlines(True), key=lambda line: line[:3]))
    files["wav.scp"] = "".join(f"{r}{side} {r}{side}.wav\n" for r, side in product("ab", "AB"))
    files["reco2file_and_channel"] = "".join(f"{r}{side} {r} {side}\n" for r, side in product("ab", "AB"))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    write_results(results, tmp_path / "hyp.ctm", utterances=read_corpus(tmp_path), by_recording=True)
    theirs = sclite(tmp_path, "-r ref.stm stm -h hyp.ctm ctm")
    assert counts(score_files(tmp_path / "ref.stm", tmp_path / "hyp.ctm")) == theirs
    assert sorted(counts(score_files(tmp_path, tmp_path / "hyp.ctm"))) == sorted(theirs)
    assert sorted(counts(score(read_words(tmp_path), {each.name: each.words for each in results}))) == sorted(
        theirs
    )

    # Words in the gaps between turns, on their edges, and after the last.
    lines = (
        f"{r} {s} {n / 2 - 0.25} 0.5 {generator.choice('xyz')}\n"
        for r in "ab"
        for s in "AB"
        for n in range(1, 90)
    )
    (tmp_path / "hyp.ctm").write_text("".join(lines))
    assert counts(score_files(tmp_path / "ref.stm", tmp_path / "hyp.ctm")) == sclite(
        tmp_path, "-r ref.stm stm -h hyp.ctm ctm"
    )


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("the cat sat\nit rained\n", "the cat sat\nit rains\n", (1, 5)),
        ("eins zwei\ndrei vier\n", "keins zwei\ndrei vier\n", (1, 4)),
        ("go left\ngo right\nstop\n", "go left\n\nstop\n", (2, 5)),
        ("4 0 7\n4 1\n", "4 0 7\n\n4 2\n\n\n", (1, 5)),
        ("Well, then.\nThe end\n", "u1 well then\nu2 an end\n", (1, 4)),
        ("eins zwei\ndrei\n", "u1 eins\nu2 drei\n", (1, 3)),
        ("The cat sat.\nIt left.\n", "ref the cat sat it left\n", (0, 5)),
        ("intro a b\nending c\n", "ending c\nintro a\n", (1, 3)),
        ("yes yes\nno no\n", "yes yes\nno yes\n", (1, 2)),
    ],
)
def test_lines_are_paired_by_name_or_in_order(scored, reference, hypothesis, expected):
    assert scored(reference, hypothesis) == expected


def test_the_user_may_say_whether_lines_have_names(scored, tmp_path):
    assert scored("yes yes\nno no\n", "yes yes\nno yes\n", names=False) == (1, 4)
    assert scored("the a\nit b\n", "it b\nthe c\n", names=True) == (1, 2)
    with pytest.raises(InputError, match="there are 1 here and 2 in the reference"):
        scored("the cat\nthe dog", "the cat")
    with pytest.raises(InputError, match="sentences without names"):
        read_words(tmp_path / "ref.txt")


@pytest.mark.parametrize(
    ("reference", "hypothesis", "options", "expected"),
    [
        ("u1 İki kır KIZ", "u1 iki kir kız", {}, (1, 3)),
        ("cafe\u03011 cafe\u0301", "café1 café", {"normalize": False, "case_sensitive": True}, (0, 1)),
        ("u1 二一四零三。\nu2 五七九八。", "u1 二 一 四 零 三\nu2 五 七 九 六", {}, (1, 9)),
        ("u1 你好 世界", "u1 你 好 世 界", {}, (0, 4)),
        ("u1 你好 世界", "u1 你好 世间", {}, (1, 2)),
        ("u1 你好 世界", "u1 你好 世间", {"characters": True}, (1, 4)),
        ("u1 It's a cat.", "u1 um its acut", {"characters": True, "ignore": ["um"]}, (1, 7)),
        ("u1 L’homme voit,c'est l'ami", "u1 l' homme voit c' est l' eau", {}, (1, 4)),
        ("u1 l' homme", "u1 l'homme", {}, (0, 2)),
        ("u1 the dogs' bones", "u1 the dogs' bone", {}, (1, 3)),
        ("u1 sil a b", "u1 sil sil-a+b a-c", {"strip_contexts": True}, (1, 3)),
    ],
)
def test_text_is_treated_alike_on_both_sides(scored, reference, hypothesis, options, expected):
    assert scored(reference, hypothesis, **options) == expected


def test_the_phones_of_an_alignment_are_scored(scored):
    labels = '#!MLF!#\n"*/u.lab"\na\nb\nc\n.\n', '#!MLF!#\n"*/u.rec"\n0 1 a+b -1.0 AB\n1 2 a-b -1.0\n.\n'
    assert scored(*labels, ("mlf", "mlf"), level="phone", strip_contexts=True) == (1, 3)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('["yes", "no"]', "not a list of results"),
        ("A AH0\nBE B IY1\nOAT OW1 T\n", "dictionary"),
        ("u1 a.wav", "list of audio"),
    ],
)
def test_other_files_are_not_transcripts(scored, text, kind):
    with pytest.raises(InputError, match=kind):
        scored(text, "u1 a")
