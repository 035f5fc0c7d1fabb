"""Small random acceptors, and their strings by brute force."""

import math

import numpy as np
import pynini

from wfst_asr.fst import ArrayFst


def random_acceptor(random, labels=(0, 2, 3)):
    """Has epsilon cycles as often as not. Its weights are exact in floating point."""
    states, arcs = random.integers(1, 6), random.integers(1, 11)
    final = np.where(random.random(states) < 0.5, random.integers(0, 3, states) / 2, np.inf)
    source, target = random.integers(0, states, (2, arcs))
    weight = random.integers(0, 4, arcs) / 4 * random.integers(0, 2)
    return ArrayFst.from_arcs(0, final, source, target, random.choice(labels, arcs), weight=weight)


def strings(fst, longest, wordless=(0,)):
    """The least cost of each string of at most `longest` labels."""
    best, pending = {(fst.start, ()): 0.0}, [(fst.start, ())] if fst.state_count else []
    costs = {}
    while pending:
        state, string = item = pending.pop()
        if best[item] + fst.final[state] < costs.get(string, math.inf):
            costs[string] = best[item] + float(fst.final[state])
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            label, cost = int(fst.ilabel[arc]), best[item] + float(fst.weight[arc])
            following = (int(fst.target[arc]), string if label in wordless else (*string, label))
            if len(following[1]) <= longest and cost < best.get(following, math.inf):
                best[following] = cost
                pending.append(following)
    return costs


def is_deterministic(fst):
    wanted = pynini.I_DETERMINISTIC | pynini.NO_EPSILONS
    return fst.to_pynini().properties(wanted, True) == wanted


def mutations(data, count, alphabet):
    """Copies of some bytes with a few spans cut, repeated or overwritten."""
    random = np.random.default_rng(0)
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(random.integers(1, 4)):
            at, size = random.integers(len(mutant) + 1), random.integers(1, 6)
            span, letter = mutant[at : at + size], bytes([random.choice(list(alphabet))])
            mutant[at : at + size] = [b"", span * 2, letter + span, letter + span[1:]][random.integers(4)]
        yield bytes(mutant)
