import gzip
import math
import random
import sys

import numpy as np
import pytest

from tests.lattice.cases import assert_same, best_scores, random_lattice
from tests.lattice.formats.paths import assert_same_paths
from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.text.slf_fields import read_blocks
from wfst_asr.lattice import KaldiOptions, Lattice, LatticeArchive, read, read_all, words_on_nodes, write
from wfst_asr.lattice.formats import slf
from wfst_asr.lattice.formats.lats import KIND, VERSION
from wfst_asr.lattice.formats.slf_writer import format_slf

SLF = """VERSION=1.0
lmscale=2 wdpenalty=-1 maker="some one"
N=3 L=3
I=0 t=0
I=1 t=0.5 W='EM v=2 mood=calm
I=2 t=1 W=O'CLOCK
J=0 S=0 E=1 a=-1.5 l=-0.25 d=:a:-b,0.5,-1.5:sp,0.00:
J=1 S=1 E=2 a=-2e1 l=-1 x=1,2
J=2 S=0 E=2 a=-30 l=-1
"""

NESTED = """SUBLAT=digit
N=4 L=4
I=0 W=!NULL
I=1 W=ONE
I=2 W=TWO
I=3 W=!NULL
J=0 S=0 E=1 l=-1
J=1 S=0 E=2 l=-2
J=2 S=1 E=3
J=3 S=2 E=3
.
N=3 L=2
I=0 L=digit
I=1 W=OR
I=2 L=digit
J=0 S=0 E=1
J=1 S=1 E=2 x=1
"""


def parse_slf(*arguments, **options):
    return Lattice.of(slf.parse_slf(*arguments, **options))


def test_fields_of_an_slf_file_are_read_and_survive():
    lattice = parse_slf(format_slf(parse_slf(SLF.encode())))
    assert best_scores(lattice) == {("'EM", "O'CLOCK"): -26, ("O'CLOCK",): -33}
    assert [(p.model, p.end, p.score) for p in lattice.best().segments[0].parts] == [
        ("a:-b", 5_000_000, -1.5),
        ("sp", 5_000_000, None),
    ]
    assert lattice.header == {"maker": "some one"}
    assert (list(lattice.node_fields["mood"]), list(lattice.link_fields["x"])) == (
        ["", "calm", ""],
        ["", "", "1,2"],
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SLF.replace("\n", "\r\n"),
        SLF.replace("\n", "\r"),
        "My lattice\n\n"
        + SLF.replace(" S=", "\tSTART=").replace(" a=", "  acoustic=").replace("\nJ", "\n\n J"),
        SLF.replace("N=3 L=3", "NODES=3 # the size\nLINKS=3").replace("lmscale", "LMSCALE").rstrip(),
        SLF.replace(" l=", " n="),
    ],
)
def test_ways_of_saving_make_no_difference(saved, tmp_path):
    (tmp_path / "u.lat.gz").write_bytes(gzip.compress(saved.encode()))
    assert_same(read(tmp_path / "u.lat.gz"), parse_slf(SLF.encode()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("J=2 S=0 E=2 a=-30 l=-1\n", "", "f:8: the header promises 3 links, but 2 follow"),
        ("N=3", "N=999999999", "promises 999999999 nodes"),
        ("E=1", "E=3", "f:7: 'E=3' should give a whole number from 0 to 2"),
        ("a=-30", "a=-3,0", "f:9: 'a=-3,0' should give a finite number"),
        ("I=2", "I=1", "f:6: node 1 is defined twice"),
        ("J=1 S=1", "J=1", "f:8: a link needs"),
        ("0.5,-1.5", "half", "f:7: d="),
        ("lmscale=2", "lmscale=nan", "finite"),
        ("N=3", "start=2 end=0 N=3", "no path"),
        ("W='EM", "L=digit", "f:5: no sub-lattice digit"),
    ],
)
def test_faults_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_slf(SLF.replace(old, new).encode(), path="f")


DEAD_ENDS = "N=4 L=3\nI=0 t=0\nI=1 t=0.5 W=A\nI=2 {}\nI=3 {}\nJ=0 S=0 E=1\nJ=1 S=1 E=2\nJ=2 S=1 E=3\n"


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [("t=0.9 W=B", "t=0.7 W=C", "A B"), ("t=0.9 W=B", "t=0.9 W=</s>", "A"), ("W=</s>", "t=1 W=C", "A")],
)
def test_the_end_is_told_from_dead_ends(one, other, words):
    assert list(best_scores(parse_slf(DEAD_ENDS.format(one, other).encode()))) == [tuple(words.split())]


def test_two_ends_at_one_time_are_refused():
    with pytest.raises(InputError, match="name it with end="):
        parse_slf(DEAD_ENDS.format("t=1 W=B", "t=1 W=C").encode())


def test_bases_and_sub_lattices():
    assert parse_slf(f"base=10 {SLF}".encode()).best().score == pytest.approx(-26 * math.log(10))
    linear = parse_slf(b"base=0 tscale=0.01 N=2 L=1\nI=1 t=50\nJ=0 S=0 E=1 W=A a=0.5")
    assert (linear.best().score, linear.seconds) == (math.log(0.5), 0.5)
    costs = {"ONE": -1, "TWO": -2}
    assert best_scores(parse_slf(NESTED.encode())) == {
        (a, "OR", b): costs[a] + costs[b] for a in costs for b in costs
    }


def test_numbers_are_read_as_python_reads_them():
    rng = np.random.default_rng(0)
    texts = [f"{value:{form}}" for value in rng.normal(0, 1e4, 100) for form in (".2f", "+.9e", ".0f", "G")]
    lines = "".join(f"J={link} S=0 E=1 a={text}\n" for link, text in enumerate(texts))
    (block,) = read_blocks(f"N=2 L={len(texts)}\n{lines}".encode())
    assert block.links.numbers("a").tolist() == list(map(float, texts))


@pytest.mark.parametrize("name", ["folder", "all.llf", "all.llf.gz", "all.lats"])
def test_round_trips(name, tmp_path):
    odd = {"A": 'a "b" \\', "B": "'TIS", "C": "語=~#"}
    lattices = [random_lattice(seed).map_words(odd) for seed in range(8)]
    lattices[0] = lattices[0].replace(name="../a b/ü.x", marks=None, outputs={"'TIS": "", odd["A"]: "a b"})
    write(lattices, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    for one, other in zip(lattices, read_all(tmp_path / name), strict=True):
        assert one.name == other.name
        (assert_same if name == "all.lats" else assert_same_paths)(one, other)
    with pytest.raises(WfstAsrError, match="two lattices"):
        write(lattices[:1] * 2, tmp_path / name)


def test_kaldi_round_trip_keeps_times_and_totals(tmp_path):
    kaldi = KaldiOptions({"1": "A", "2": "B", "3": "C"})
    lattices = [random_lattice(seed) for seed in range(5)]
    write(lattices, tmp_path / "all.ark", kaldi=kaldi)
    for one, other in zip(lattices, read_all(tmp_path / "all.ark", kaldi=kaldi), strict=True):
        assert best_scores(other.rescale(lm=2)) == best_scores(one)
        assert other.times[:-1].tolist() == one.times.tolist()
    (tmp_path / "plain.txt").write_text("u \n0\t1\t7\t2\t1,2\n1\t2\t8\t0\n2\t0.5,0\n")
    plain = read(tmp_path / "plain.txt", kaldi=kaldi)
    assert (best_scores(plain), plain.seconds) == ({("B",): -3.5}, 0.02)


def test_words_move_to_nodes():
    for lattice in map(random_lattice, range(10)):
        text = format_slf(words_on_nodes(lattice))
        assert "W" not in read_blocks(text)[0].links
        assert best_scores(parse_slf(text)) == best_scores(lattice)


@pytest.mark.parametrize("name", ["u.lat", "nested.lat", "u.llf", "u.ark"])
def test_damaged_text_parses_or_gets_our_error(name, tmp_path):
    path, rng, outcomes = tmp_path / name, random.Random(0), set()
    write(parse_slf(SLF.encode(), "u"), path)
    clean = NESTED.encode() if name == "nested.lat" else path.read_bytes()
    pieces = [
        b"",
        b"\n",
        b" ",
        b"=",
        b"~",
        b'"',
        b"\\",
        b"-",
        b"9" * 12,
        b"e99",
        b"\xff",
        b".",
        b"0",
        b"1",
        b"2",
    ]
    for _ in range(400):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 2)] = rng.choice(pieces)
        path.write_bytes(data)
        try:
            for lattice in read_all(path):
                format_slf(lattice), lattice.to_acceptor(), lattice.determinize().mbr(), lattice.draw()
            outcomes.add("read")
        except WfstAsrError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("part", ["source", "target", "word", "model", "offsets"])
def test_indices_of_an_archive_are_checked(part, tmp_path):
    path = tmp_path / "a.lats"
    write(random_lattice(0), path)
    tree = storage.load(path, KIND, VERSION, dict)
    tree["arrays"][part] = tree["arrays"][part] + 1000
    storage.save(path, KIND, VERSION, tree)
    with pytest.raises(InputError, match="u0 is damaged"):
        LatticeArchive(path)["u0"]


def test_every_shared_dialect_survives_a_round_trip(shared):
    folders = ["formats/slf", "formats/kaldi_lattice", "htk/llf", "htk/disc", "htk/lattices"]
    lattices = list(read_all(*(shared / folder for folder in folders)))
    assert len(lattices) > 200
    for lattice in lattices:
        assert_same(lattice, parse_slf(format_slf(lattice)))


def test_twins_in_other_dialects_agree(shared):
    for kind in ("binary", "arclabels"):
        for lattice in read_all(shared / "htk/lattices" / kind):
            twin = read(shared / "htk/lattices/pruned", lattice.name)
            assert lattice.times.tolist() == twin.times.tolist()
            np.testing.assert_allclose(lattice.scores, twin.scores, atol=0.01)
    slf = read(shared / "formats/slf/theanolm_words_on_links.slf").rescale(lm=1, word_penalty=0)
    kaldi = read(shared / "formats/kaldi_lattice/theanolm.lat")
    assert list(best_scores(slf).values()) == pytest.approx(list(best_scores(kaldi).values()))


def test_pocketsphinx_words_start_at_their_nodes(shared):
    *_, last, end = read(shared / "formats/slf/pocketsphinx_050c0103.slf").best().segments
    assert (end.label, end.start, last.end) == ("!SENT_END", 67_500_000, 67_500_000)
    assert last.start < last.end and last.acoustic < 0 == end.acoustic


def test_merged_lattices_open_but_have_no_best_path(shared):
    cyclic = [lattice for lattice in read_all(shared / "htk/lattices/det") if lattice.cyclic]
    assert cyclic and all(
        lattice.info()["cyclic"] and lattice.to_acceptor().used_words() for lattice in cyclic
    )
    for operation in (Lattice.best, Lattice.determinize, Lattice.consensus, Lattice.posteriors, Lattice.draw):
        with pytest.raises(WfstAsrError, match="cycles"):
            operation(cyclic[0])


def marked(*fields):
    links = "".join(f"J={link} S={link} E={link + 1} {field}\n" for link, field in enumerate(fields))
    return parse_slf(f"N={len(fields) + 1} L={len(fields)}\n{links}".encode(), path="file")


def test_forms_of_model_marks():
    marks = marked("d=é:,0.1,-2::b,0.2", "", "d=:a:b:", "d=:").marks
    assert marks.offsets.tolist() == [0, 2, 2, 4, 4]
    assert [marks.names[model] for model in marks.model] == ["é:", ":b", "a", "b"]
    assert marks.duration.tolist() == [1_000_000, 2_000_000, 0, 0]
    np.testing.assert_array_equal(marks.score, [-2, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("text", [":,1:", "a,x", "a,-1", "a,1e9", "a,1,x", "a,1,2,3", "a,1:b", "a,"])
def test_faulty_model_marks_are_named(text):
    with pytest.raises(InputError, match="file:3: d="):
        marked("d=:a,1:", f"d={text}", "d=:b,1:")


@pytest.mark.parametrize("name", ["", " a", "a b", "a\nb", "caf\udce9"])
def test_names_that_kaldis_format_would_lose_are_refused(name, tmp_path):
    with pytest.raises(WfstAsrError, match="can't hold the name"):
        Lattice.from_words("a", name=name).write(tmp_path / "a.ark")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf_8(tmp_path):
    (tmp_path / "caf\udce9.lat").write_text(SLF)
    write(read_all(tmp_path), tmp_path / "a.llf")
    assert read(tmp_path / "a.llf").name == "caf\ufffd"


@pytest.mark.parametrize(("part", "span"), [(0, []), (0, [None]), (3, 0)])
def test_spans_of_an_archive_are_checked(part, span, tmp_path):
    write(random_lattice(0), tmp_path / "a.lats")
    tree = storage.load(tmp_path / "a.lats", KIND, VERSION, dict)
    tree["entries"][0][1]["spans"][part] = span
    storage.save(tmp_path / "a.lats", KIND, VERSION, tree)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.lats")
