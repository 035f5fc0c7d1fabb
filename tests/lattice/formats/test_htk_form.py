"""What HLRescore, HDecode and HMMIRest demand of a lattice, checked on the text that we write."""

import numpy as np
import pytest

from tests.lattice.cases import best_scores, random_lattice
from tests.lattice.formats.paths import assert_same_paths
from wfst_asr.base.text.slf_fields import read_blocks
from wfst_asr.base.units import Scales
from wfst_asr.lattice import Lattice, Marks, read, write
from wfst_asr.lattice.formats.htk_form import MAX_GROWTH

# As the decoder makes them: A or B after a pause, then C with or without a pause before it.
DECODED = Lattice(
    name="u",
    words=["!NULL", "A", "B", "C", "</s>"],
    times=np.array([0, 2, 5, 6, 8, 9, 9]) * 1_000_000,
    source=[0, 1, 1, 2, 2, 3, 4, 5],
    target=[1, 2, 2, 3, 4, 4, 5, 6],
    word=[0, 1, 2, 0, 3, 3, 0, 4],
    acoustic=[-2, -3, -4, -1, -9, -2, -1, 0],
    lm=[0, -1, -2, 0, -1, -1, 0, -1],
    scales=Scales(lm=15, word_penalty=-10),
)


def as_htk_sees(path):
    """The header, and each link's word, end time and acoustic score."""
    (block,) = read_blocks(path.read_bytes())
    assert "W" not in block.links
    # HTK takes only letters and digits in a field's name, and knows a link's fields by their first letter.
    assert all(name.isalnum() for name in (*block.header, *block.links))
    assert all(len(name) == 1 or name[0] not in "JSEWvalrd" for name in block.links)
    words, places = block.nodes.strings("W")
    ends = block.target
    columns = np.array(words)[places[ends]], block.nodes.numbers("t")[ends], block.links.numbers("a")
    return block.header, sorted(zip(*(column.tolist() for column in columns), strict=True))


def test_a_decoded_lattice_gets_an_lm_name_a_start_word_and_no_pause_links(tmp_path):
    DECODED.write(tmp_path / "u.lat")
    header, links = as_htk_sees(tmp_path / "u.lat")
    assert header["lmname"]
    assert links == [
        *[("</s>", 0.9, 0), ("<s>", 0.2, -2), ("A", 0.5, -3), ("A", 0.6, -4), ("B", 0.5, -4), ("B", 0.6, -5)],
        *[("C", 0.9, -10), ("C", 0.9, -10), ("C", 0.9, -3), ("C", 0.9, -3)],
    ]
    assert_same_paths(DECODED, read(tmp_path / "u.lat"))
    assert read(tmp_path / "u.lat").header == {"UTTERANCE": "u"}


def test_links_stand_in_the_order_that_hmmirest_and_hlrescore_need(tmp_path):
    """HMMIRest joins a link only to earlier ones, and HLRescore's merging keeps the last link into a node."""
    DECODED.write(tmp_path / "u.lat")
    (block,) = read_blocks((tmp_path / "u.lat").read_bytes())
    assert all(source not in block.target[link:] for link, source in enumerate(block.source))
    before_c = block.source[block.target == block.source[-1]]
    words, places = block.nodes.strings("W")
    # These are the second words of the paths, from the worst path to the best.
    assert [words[place] for place in places[before_c]] == ["B", "B", "A", "A"]


@pytest.mark.parametrize("keep_fields", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_every_path_reads_back_with_its_times_scores_and_marks(tmp_path, seed, keep_fields):
    lattice = random_lattice(seed)
    spans = lattice.times[lattice.target] - lattice.times[lattice.source]
    rows = [[(f"m{link}", span, -1.0), ("sp", 0, -0.5)] for link, span in enumerate(spans.tolist())]
    lattice = lattice.replace(marks=Marks.of(rows), link_fields=lattice.link_fields if keep_fields else {})
    again = lattice
    for _ in range(2):
        again.write(tmp_path / "u.lat")
        assert "<s>" in [word for word, _, _ in as_htk_sees(tmp_path / "u.lat")[1]]
        again = read(tmp_path / "u.lat")
        assert_same_paths(lattice, again)
        assert not keep_fields or again.link_count == lattice.link_count


def test_a_lattice_from_htk_gets_no_words_that_its_dictionary_may_lack(tmp_path):
    DECODED.replace(header={"lmname": "net"}).write(tmp_path / "u.lat")
    assert "<s>" not in (tmp_path / "u.lat").read_text()
    assert best_scores(read(tmp_path / "u.lat")) == best_scores(DECODED)


def test_a_wide_lattice_does_not_grow_with_the_square_of_its_width(tmp_path):
    slot, word = np.divmod(np.arange(1000), 200)
    words = ["!NULL", *(f"w{number}" for number in range(1, 200))]
    lattice = Lattice(words=words, times=np.arange(6), source=slot, target=slot + 1, word=word, lm=word)
    lattice.write(tmp_path / "u.lat")
    assert len(as_htk_sees(tmp_path / "u.lat")[1]) <= 2 * MAX_GROWTH * 1000
    assert read(tmp_path / "u.lat").best().words == lattice.best().words


@pytest.mark.parametrize(
    ("line", "title"),
    [("feat/u.mfc", "feat/u.lat"), ("./u.plp", "./u.lat"), ("u.mfc=/all/big.mfc[0,9]", "u.lat")],
)
def test_llf_entries_are_named_as_hmmirest_looks_them_up(cli, tmp_path, line, title):
    write(DECODED, tmp_path / "in.lats")
    (tmp_path / "list").write_text(f"feat/other.mfc\n{line}\n")
    done = cli(
        "lattice", "convert", tmp_path / "in.lats", "--list", tmp_path / "list", "-o", tmp_path / "a.LLF"
    )
    assert done.status == 0 and (tmp_path / "a.LLF").read_text().splitlines()[1] == f'"{title}"'
