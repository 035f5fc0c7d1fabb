"""What a graph should hold, spelled out sentence by sentence, and what pynini finds in one."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.fst import ArrayFst
from wfst_asr.language.grammar.grammar import Grammar


class Unit(NamedTuple):
    """A word as it is spoken, or a pause, whose `word` is None."""

    word: str | None
    variant: int
    phones: tuple[str, ...]
    score: float


def spellings(model, lexicon, words):
    """Every way to speak the words: each variant, followed by a pause or else by the short pause."""
    silence = model.context.silence
    pause, short = Unit(None, 0, (silence.phone,), 0.0), (silence.short_pause,) if silence.short_pause else ()

    def ways(word):
        for variant, entry in enumerate(lexicon[word], 1):
            chance, score = entry.pause_probability, math.log(entry.probability)
            if silence.phone is None:
                yield [Unit(word, variant, entry.phones, score)]
                continue
            yield [Unit(word, variant, entry.phones, score + math.log(chance or 1)), pause]
            yield [Unit(word, variant, entry.phones + short, score + math.log(1 - (chance or 0)))]

    first = [[pause]] if silence.required_at_ends else [[], [pause]] if silence.phone else [[]]
    last = [[pause]] if silence.required_at_ends else [[]]
    for parts in itertools.product(first, *(list(ways(word)) for word in words), last):
        yield [unit for part in parts for unit in part]


def hmms_of(model, units):
    """Each unit's HMMs."""
    context = model.context
    silence, crosses = context.silence, context.kind == "cross-word"
    heard = [
        (number, place, phone)
        for number, unit in enumerate(units)
        for place, phone in enumerate(unit.phones)
        if not (crosses and phone == silence.short_pause)
    ]

    def beside(index, number):
        if not 0 <= index < len(heard):
            return len(context.phones)
        other, _, phone = heard[index]
        hidden = not crosses and (other != number or phone in (silence.phone, silence.short_pause))
        return len(context.phones) if hidden else context.phones.index(phone)

    hmms = [[context.full_table[0, -1, context.phones.index(p), -1] for p in unit.phones] for unit in units]
    for index, (number, place, phone) in enumerate(heard):
        final = index + 1 == len(heard) or heard[index + 1][0] != number
        cell = (place == 0) + 2 * final, beside(index - 1, number), context.phones.index(phone)
        hmms[number][place] = context.full_table[(*cell, beside(index + 1, number))]
    return hmms


def best_acoustic(model, hmms, log_likelihoods):
    """The best score of a string of HMMs over exactly these frames."""
    entering = np.append(0.0, np.full(len(log_likelihoods), -np.inf))
    for hmm in hmms:
        with np.errstate(divide="ignore"):
            moves = np.log(model.transitions[model.hmm_transitions[hmm]])
        emissions = log_likelihoods[:, model.hmm_states[hmm, : len(moves) - 2]]
        leaving, inside = entering + moves[0, -1], np.full(len(moves) - 2, -np.inf)
        for frame, emitted in enumerate(emissions):
            inside = (np.append(entering[frame], inside)[:, None] + moves[:-1, 1:-1]).max(axis=0) + emitted
            leaving[frame + 1] = max(leaving[frame + 1], (inside + moves[1:-1, -1]).max())
        entering = leaving
    return entering[-1]


def state_paths(model, hmms, frames):
    """Every path through a string of HMMs: its tied state at each frame, and the transitions taken."""

    def onward(index, row, left):
        if index == len(hmms):
            yield from [((), ())] * (left == 0)
            return
        number = model.hmm_transitions[hmms[index]]
        matrix = model.transitions[number]
        for column in np.flatnonzero(matrix[row]).tolist():
            taken = int(model.transition_offsets[number]) + row * len(matrix) + column
            if column == len(matrix) - 1:
                yield from ((states, (taken, *moves)) for states, moves in onward(index + 1, 0, left))
            elif left:
                state = int(model.hmm_states[hmms[index], column - 1])
                for states, moves in onward(index, column, left - 1):
                    yield (state, *states), (taken, *moves)

    return onward(0, 0, frames)


def sentence_scores(acceptor, longest):
    """The best score of each sentence of up to `longest` words, with back-off arcs as epsilons."""
    fst, best = acceptor.fst, {}
    pending = [(fst.start, (), 0.0)]
    while pending:
        state, words, cost = pending.pop()
        if fst.final[state] < np.inf:
            best[words] = max(best.get(words, -np.inf), -cost - float(fst.final[state]))
        for arc in range(*fst.offsets[state : state + 2]):
            longer = (*words, acceptor.words[fst.ilabel[arc]]) if fst.ilabel[arc] > 1 else words
            if len(longer) <= longest:
                pending.append((fst.target[arc], longer, cost + float(fst.weight[arc])))
    return best


def acceptor_of(recognizer):
    language = recognizer.language
    return language.acceptor if isinstance(language, Grammar) else language.to_acceptor()


def totals_by_spelling(recognizer, log_likelihoods, longest):
    """The best total of each sentence that fits the frames."""
    model, scales, totals = recognizer.model, recognizer.scales, {}
    for words, lm in sentence_scores(acceptor_of(recognizer), longest).items():
        best = max(
            best_acoustic(model, itertools.chain(*hmms_of(model, units)), log_likelihoods)
            + scales.pronunciation * sum(unit.score for unit in units)
            for units in spellings(model, recognizer.lexicon, words)
        )
        if best > -np.inf:
            totals[words] = best + scales.lm * lm + scales.word_penalty * len(words)
    return totals


def with_scores(fst, log_likelihoods):
    """The acceptor of the frames' costs, composed with a transducer from tied states to words."""
    frame, state = np.indices(log_likelihoods.shape).reshape(2, -1)
    final = np.append(np.full(len(log_likelihoods), np.inf), 0)
    frames = ArrayFst.from_arcs(0, final, frame, frame + 1, state + 1, None, -log_likelihoods.ravel())
    return pynini.compose(frames.to_pynini(), fst)


def totals_in(fst, log_likelihoods):
    """The best total of each word sequence of a transducer from tied states to words."""
    words = with_scores(fst, log_likelihoods).project("output").rmepsilon()
    return _strings(pynini.determinize(words, delta=1e-6), fst.output_symbols())


def best_in(fst, log_likelihoods):
    """The same for the best path alone."""
    return _strings(pynini.shortestpath(with_scores(fst, log_likelihoods)), fst.output_symbols())


def _strings(fst, symbols):
    if fst.num_states() == 0:
        return {}
    totals, paths = {}, fst.paths()
    while not paths.done():
        totals[tuple(symbols.find(label) for label in paths.olabels() if label)] = -float(paths.weight())
        paths.next()
    return totals


def lattice_totals(lattice):
    """(words, total) of every path. The search gives the sentence's end no word penalty."""
    paths = [[((), -lattice.scales.word_penalty)], *([] for _ in range(lattice.node_count - 1))]
    rows = (lattice.source, lattice.target, lattice.label, lattice.scores)
    for source, target, label, score in zip(*(row.tolist() for row in rows), strict=True):
        spoken = (lattice.words[label],) if label else ()
        paths[target] += [(words + spoken, total + score) for words, total in paths[source]]
    return paths[-1]
