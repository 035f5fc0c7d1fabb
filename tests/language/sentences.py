"""What a compiled grammar accepts, by brute force."""

from tests.fst.machines import strings


def sentences(grammar, longest=6):
    """The cost of each sentence of at most `longest` words."""
    words = grammar.acceptor.words
    found = strings(grammar.acceptor.fst, longest, wordless=(0, 1))
    return {" ".join(words[label] for label in labels): cost for labels, cost in found.items()}
