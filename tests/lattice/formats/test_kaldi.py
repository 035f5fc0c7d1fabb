import contextlib
import gzip
import math
import re
import struct

import pytest

from tests.acoustic.small_sets import mutations
from tests.lattice.cases import best_scores
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.lattice import KaldiOptions, Lattice, read, read_all, write

WORDS = KaldiOptions({"1": "A", "2": "B", "3": "C"})
# For each state: its final weight, and its arcs as (word, weight, next state). State 3 is a dead end.
NOT_FINAL = (math.inf, math.inf, [])
STATES = [
    ((0.5, 0, [7]), []),
    (NOT_FINAL, [(1, (1, 2, [3, 4]), 2), (2, (2, 2.5, [5, 6]), 2), (3, (0, 0, [8]), 3)]),
    (NOT_FINAL, [(0, (0.25, 1, []), 0)]),
    (NOT_FINAL, []),
]
TEXT = "1 2 1 1,2,3_4\n1 2 2 2,2.5,5_6\n1 3 3 0,0,8\n0 0.5,0,7\n2 0 0 0.25,1,\n3\tInfinity,Infinity,\n"
SCORES = {("A",): -4.75, ("B",): -6.25}


def binary_entry(name, kind=b"compactlattice44"):
    """The bytes of `lattice-copy`. Without compact weights, an arc has its first transition only."""

    def weight(graph, acoustic, transitions):
        tail = struct.pack(f"<{len(transitions) + 1}i", len(transitions), *transitions)
        return struct.pack("<2f", graph, acoustic) + (tail if kind.startswith(b"compact") else b"")

    data = name + b" " + struct.pack("<ii6si", 2125659606, 6, b"vector", len(kind)) + kind
    data += struct.pack("<iiQqqq", 2, 0, 0, 1, len(STATES), 0)
    for final, arcs in STATES:
        data += weight(*final) + struct.pack("<q", len(arcs))
        for word, cost, target in arcs:
            first = word if kind.startswith(b"compact") else [*cost[2], 0][0]
            data += struct.pack("<2i", first, word) + weight(*cost) + struct.pack("<i", target)
    return data


def test_binary_and_text_archives_agree_and_lose_their_dead_ends(tmp_path):
    (tmp_path / "lat.1.gz").write_bytes(gzip.compress(binary_entry(b"u") + binary_entry(b"u22")))
    (tmp_path / "text.ark").write_text(f"u3 \n{TEXT}\n")
    lattices = list(read_all(tmp_path, kaldi=WORDS))
    assert [lattice.name for lattice in lattices] == ["u", "u22", "u3"]
    for lattice in lattices:
        assert (best_scores(lattice), lattice.seconds) == (SCORES, 0.03)
        assert lattice.link_fields["transitions"].tolist() == ["3_4", "5_6", "", "7"]
    (tmp_path / "lat.scp").write_text("u22 lat.1.gz:204\n")
    assert read(tmp_path / "lat.scp").name == "u22"


def test_a_binary_lattice_that_is_not_compact(tmp_path):
    (tmp_path / "a.ark").write_bytes(binary_entry(b"u", b"lattice4"))
    lattice = read(tmp_path / "a.ark", kaldi=WORDS)
    assert (best_scores(lattice), lattice.seconds) == (SCORES, 0.01)


def test_a_damaged_binary_archive_is_named(tmp_path):
    path, whole = tmp_path / "a.ark", binary_entry(b"u") + binary_entry(b"v")
    for length in range(len(whole) // 2 + 1, len(whole)):
        path.write_bytes(whole[:length])
        lattices = read_all(path)
        assert next(lattices).name == "u"
        with pytest.raises(InputError, match="cut short"):
            next(lattices)
    for data in mutations(whole, 300):
        path.write_bytes(data)
        with contextlib.suppress(WfstAsrError):
            list(read_all(path))
    for other in (binary_entry(b"u", b"standard"), b"u \0BFM \4\0\0\0\0\4\0\0\0\0"):
        path.write_bytes(other)
        with pytest.raises(InputError, match="not Kaldi's lattices"):
            read(path)


def test_words_are_written_as_numbers_even_without_a_table(tmp_path):
    path, sentences = tmp_path / "a.ark", {"u": "B 7", "v": "A B"}
    write([Lattice.from_words(words, name=name) for name, words in sentences.items()], path)
    assert all(label.isdecimal() for label in re.findall(r"(?m)^\d+ \d+ (\S+)", path.read_text()))
    assert (tmp_path / "a.ark.words").read_text() == "<eps> 0\n7 1\nA 2\nB 3\n"
    assert {each.name: " ".join(each.best().words) for each in read_all(path)} == sentences
    write(Lattice.from_words("C", name="u"), path, kaldi=WORDS)
    assert list(read(path).best().words) == ["C"]


def test_kaldis_own_numbers_pass_through(tmp_path):
    (tmp_path / "in.ark").write_text(f"u \n{TEXT}\n".replace("1 2 2 ", "1 2 30 "))
    write(read_all(tmp_path / "in.ark"), tmp_path / "out.ark")
    assert " 30 " in (tmp_path / "out.ark").read_text() and not (tmp_path / "out.ark.words").exists()
