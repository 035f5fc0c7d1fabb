"""Comparing lattices path by path, whatever their nodes."""

from tests.lattice.cases import routes


def described_paths(lattice):
    """For each path: its total, its spoken words with their times and acoustic scores, and its marks."""
    described = []
    for route in routes(lattice):
        spoken = [link for link in route.links if lattice.label[link]]
        words = [
            (
                lattice.text[lattice.word[link]],
                int(lattice.variant[link]),
                *lattice.times[[lattice.source[link], lattice.target[link]]].tolist(),
                round(lattice.acoustic[link], 5),
                str(lattice.link_fields["id"][link]) if "id" in lattice.link_fields else "",
                lattice.marks.row(link) if lattice.marks else [],
            )
            for link in spoken
        ]
        marks = [mark for link in route.links for mark in lattice.marks.row(link)] if lattice.marks else []
        described.append((round(route.score, 5), words, marks))
    return sorted(described)


def assert_same_paths(one, other):
    assert (one.scales, one.outputs) == (other.scales, other.outputs)
    assert described_paths(one) == described_paths(other)
