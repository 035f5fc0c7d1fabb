import json

import pytest

from tests.lattice.cases import best_scores, random_lattice
from wfst_asr.corpus.results import read_transcripts
from wfst_asr.lattice import read, read_all, write

LATTICES = [random_lattice(seed) for seed in range(4)]
UNIGRAM = "\\data\\\nngram 1=5\n\\1-grams:\n-99 <s>\n-1 </s>\n-1 A\n-2 B\n-3 C\n\\end\\\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(LATTICES, "in")
    (tmp_path / "lm.arpa").write_text(UNIGRAM)
    (tmp_path / "ref.txt").write_text("".join(f"u{seed} A B\n" for seed in range(4)))
    return tmp_path


def lines(transcripts):
    return [" ".join([transcript.name, *transcript.words]) for transcript in transcripts]


@pytest.mark.parametrize(
    ("arguments", "job"),
    [
        (
            ["best", "--lm-scale", 9, "--word-penalty", 30],
            lambda x: [x.rescale(lm=9, word_penalty=30).best()],
        ),
        (["nbest", "-n", 3], lambda x: x.nbest(3)),
        (["mbr", "--exact", 2], lambda x: [x.mbr(exact=2)]),
        (["consensus", "--posterior-scale", 0.1], lambda x: [x.mbr(scale=0.1, exact=0)]),
        (["combine", "in", "--method", "cnc"], lambda x: [x.consensus().best()]),
    ],
)
def test_words_are_printed(cli, arguments, job):
    outcome = cli("lattice", *arguments, "in", "--jobs", 2)
    assert outcome.status == 0
    assert outcome.out.splitlines() == lines(result for lattice in LATTICES for result in job(lattice))


@pytest.mark.parametrize("out", ["out", "out.llf.gz", "out.lats"])
@pytest.mark.parametrize(
    ("arguments", "job"),
    [
        (["prune", "--beam", 2], lambda x: x.prune(2)),
        (["determinize"], lambda x: x.determinize()),
        (["align", "--reference", "ref.txt"], lambda x: x.align("A B").lattice),
    ],
)
def test_lattices_are_written(cli, arguments, job, out):
    assert cli("lattice", *arguments, "in", "-o", out, "--jobs", 1).status == 0
    for found, expected in zip(read_all(out), map(job, LATTICES), strict=True):
        assert (found.link_count, best_scores(found)) == (expected.link_count, best_scores(expected))


def test_transcripts_become_scored_lattices(cli, folder):
    assert cli("lattice", "from-transcripts", "ref.txt", "--lm", "lm.arpa", "-o", "num").status == 0
    assert read("num/u2.lat").best().score == pytest.approx(-4 * 2.302585)
    assert cli("lattice", "rescore", "num", "--lm", "lm.arpa", "--lm-scale", 2, "-o", "again").status == 0
    assert read("again/u2.lat").best().score == pytest.approx(-8 * 2.302585)
    (folder / "g.jsgf").write_text("#JSGF V1.0; grammar g; public <s> = A*;")
    cli("lattice", "rescore", "in", "--grammar", "g.jsgf", "-o", "only")
    assert {word for lattice in read_all("only") for word in lattice.text} == {"", "A"}


def test_figures_pictures_and_confidences(cli, folder):
    info = json.loads(cli("lattice", "info", "in", "--json").out)
    assert info["links"] == sum(lattice.link_count for lattice in LATTICES)
    assert "total" in cli("lattice", "info", "in").out
    oracle = json.loads(cli("lattice", "oracle", "in", "--reference", "ref.txt", "--json").out)
    assert (oracle["words"], oracle["errors"]) == (8, sum(x.oracle("A B").errors for x in LATTICES))
    cli("lattice", "draw", "in", "-o", "pictures")
    assert (folder / "pictures/u3.svg").read_text().startswith("<svg")
    cli("lattice", "best", "in", "-o", "best.ctm")
    assert all(0 < word.confidence < 1 for entry in read_transcripts("best.ctm") for word in entry.segments)
    cli("lattice", "consensus", "in", "-o", "networks")
    assert read("networks/u1.lat").best().words == LATTICES[1].consensus().words
    cli("lattice", "posteriors", "in/u0.lat", "-o", "p.lat")
    assert read("p.lat").link_fields["p"].astype(float) == pytest.approx(LATTICES[0].posteriors(), abs=1e-6)


def test_conversion_through_kaldi_with_a_word_map(cli, folder):
    (folder / "words.txt").write_text("<eps> 0\nX 1\nB 2\n")
    (folder / "map").write_text("A X\nC\n")
    assert cli("lattice", "convert", "in", "--map", "map", "--words", "words.txt", "-o", "k.ark").status == 0
    assert (
        cli("lattice", "convert", "k.ark", "--words", "words.txt", "-o", "b", "--suffix", ".lat.gz").status
        == 0
    )
    assert set(best_scores(read("b/u0.lat.gz"))) == set(
        best_scores(LATTICES[0].map_words({"A": "X", "C": ""}))
    )


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_lattices_are_named_and_skipped(cli, folder, jobs):
    (folder / "in/u1.lat").write_text("N=2 L=5\n")
    LATTICES[3].write("other/u0.lat")
    outcome = cli("lattice", "prune", "in", "other", "missing.lat", "--beam", 99, "-o", "out", "--jobs", jobs)
    assert outcome.status == 1
    assert all(text in outcome.err for text in ("u1.lat:1: the header", "same name", "missing.lat"))
    assert [best_scores(x) for x in read_all("out")] == [best_scores(LATTICES[seed]) for seed in (0, 2, 3)]


def test_rescoring_with_htk_grammars_unfilled_rules_and_another_case(cli, folder):
    cli("lattice", "from-transcripts", "ref.txt", "-o", "num")
    (folder / "htk").write_text("( SENT-START < A | B > SENT-END )")
    assert cli("lattice", "rescore", "num", "--grammar", "htk", "-o", "kept").status == 0
    assert read("kept/u0.lat").best().words == ("A", "B")
    (folder / "g.jsgf").write_text("public <s> = A B | A <typo>;")
    outcome = cli("lattice", "rescore", "num", "--grammar", "g.jsgf", "-o", "none")
    assert (outcome.status, "<typo> is not defined" in outcome.err) == (1, True)
    (folder / "lower.arpa").write_text(UNIGRAM.lower().replace(" c\n", " <unk>\n"))
    outcome = cli("lattice", "rescore", "num/u0.lat", "--lm", "lower.arpa", "-o", "unknown", "--jobs", 1)
    assert "A, B only in another letter case" in outcome.err


def test_a_picture_gives_the_posteriors_of_the_whole_lattice(cli, folder):
    (folder / "a.lat").write_text("N=2 L=2 base=0\nJ=0 S=0 E=1 W=<A&> l=0.75\nJ=1 S=0 E=1 W=B l=0.25\n")
    cli("lattice", "draw", "a.lat", "--max-links", 1, "-o", "a.svg")
    assert "&lt;A&amp;&gt;: posterior 0.750" in (folder / "a.svg").read_text()
