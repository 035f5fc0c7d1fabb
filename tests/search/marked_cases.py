"""Small random models and word lattices, and HMM likelihoods straight from their definition."""

from itertools import product

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.units import Scales
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.lattice import Lattice

TICKS = 100_000
PHONES = ("p", "q", "r", "sil", "sp")
SPELLINGS = (("A", "p"), ("B", "q r"), ("B", "q p"), ("C", "r"), ("C", "r p q"))
LEXICON = Lexicon(Pronunciation(word, tuple(phones.split())) for word, phones in SPELLINGS)
FRONT_END = FrontEnd(kind="fbank", filters=4, deltas=0, c0=False, mean_norm="none")
STATES = 9


def random_model(seed, *, kind="cross-word", short_pause=True, tying="none", streams=1, spaces=0):
    """Phones have skips, `sil` jumps back, and `sp` is a tee. Each phone has three HMMs to choose from."""
    rng = np.random.default_rng(seed)
    shapes = [
        [[0, 1, 0, 0], [0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0]],
        [[0, 1, 1, 0], [0, 1, 1, 0], [0, 1, 1, 1], [0, 0, 0, 0]],
        [[0, 1, 1], [0, 1, 1], [0, 0, 0]],
    ]
    matrices = [np.array(shape) * rng.uniform(0.3, 1, np.shape(shape)) for shape in shapes]
    matrices = [matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-9) for matrix in matrices]
    hmm_states = rng.integers(0, STATES, (11, 2))
    hmm_states[-1, 1] = -1
    table = rng.integers(0, 3, (1, 1, 5, 1) if kind == "monophone" else (4, 6, 5, 6))
    table += 3 * np.arange(5)[:, None]
    table[:, :, 3], table[:, :, 4] = 9, 10
    return Model(
        FRONT_END,
        tuple(_stream(rng, columns, tying, spaces) for columns in np.split(np.arange(4), streams)),
        rng.uniform(0.6, 1.2, (STATES, streams)) if streams > 1 else np.ones((STATES, 1)),
        tuple(matrices),
        hmm_states,
        [0] * 9 + [1, 2],
        (*(f"{n}-{phone}+x" for phone in "pqr" for n in range(3)), "sil", "sp"),
        Context(kind, PHONES, table, Silence("sil", "sp" if short_pause else None)),
    )


def _stream(rng, columns, tying, spaces):
    size, count = len(columns), 4 if tying == "mixtures" else 2 * STATES
    gaussians = np.arange(2 * STATES) % count
    mean_of = np.arange(count) // (2 if tying == "crossed" else 1)
    variance_of = np.arange(count) % (5 if tying == "crossed" else count)
    return GaussianStream(
        columns,
        rng.normal(0, 0.7, (mean_of.max() + 1, size)),
        rng.uniform(0.7, 1.5, (variance_of.max() + 1, size)),
        mean_of,
        variance_of,
        np.eye(size, size + 1) + rng.normal(0, 0.2, (spaces, size, size + 1)),
        rng.integers(-1, spaces, count),
        2 * np.arange(STATES + 1),
        gaussians,
        rng.dirichlet([3, 3], STATES).ravel(),
        np.full(size, 0.01),
    )


def word_lattice(seed, *, nodes=5, extra=5, variants=True, name=""):
    """Words, pauses and empty links over `4 (nodes - 1)` frames, then `</s>`."""
    rng = np.random.default_rng(seed)
    frames = np.append(4 * np.arange(nodes), 4 * (nodes - 1))
    source = np.append(np.arange(nodes - 1), rng.integers(0, nodes - 1, extra))
    target = np.minimum(source + np.append(np.ones(nodes - 1, int), rng.integers(1, 3, extra)), nodes - 1)
    word = rng.integers(0, 4, len(source))
    if extra:  # The last link goes on through an empty one.
        frames = np.append(frames, frames[target[-1]])
        source, target = np.append(source, nodes + 1), np.append(target[:-1], [nodes + 1, target[-1]])
        word = np.append(word, 0)
    word = np.append(word, 4)
    return Lattice(
        name=name,
        words=("!NULL", "A", "B", "C", "</s>"),
        times=frames * TICKS,
        source=np.append(source, nodes - 1),
        target=np.append(target, nodes),
        word=word,
        lm=-rng.uniform(0, 1, len(word)),
        pronunciation=-rng.uniform(0, 1, len(word)),
        variant=np.where(np.isin(word, [2, 3]), rng.integers(1, 3, len(word)), word == 1) * variants,
        scales=Scales(lm=3, word_penalty=-0.5, pronunciation=0.5),
        link_fields={"id": np.arange(len(word))},
    )


def hmm_score(model, scores, hmm, first, last, *, best=False):
    """The log of the sum, or the best, over an HMM's state sequences for the frames `first:last`."""
    with np.errstate(divide="ignore"):
        moves = np.log(model.transitions[model.hmm_transitions[hmm]])
    if first == last:
        return moves[0, -1]
    states, combine = model.hmm_states[hmm, : len(moves) - 2], np.maximum if best else np.logaddexp
    totals = moves[0, 1:-1] + scores[first, states]
    for frame in range(first + 1, last):
        totals = combine.reduce(totals[:, None] + moves[1:-1, 1:-1]) + scores[frame, states]
    return combine.reduce(totals + moves[1:-1, -1])


def best_score(model, scores, hmms, first, last):
    """The best over all durations of a sequence of HMMs."""
    cuts = (cut for cut in product(range(first, last + 1), repeat=len(hmms) - 1) if list(cut) == sorted(cut))
    return max(
        sum(
            hmm_score(model, scores, *span, best=True)
            for span in zip(hmms, (first, *cut), (*cut, last), strict=True)
        )
        for cut in cuts
    )


def marked_spans(model, lattice, link):
    """A link's (HMM, first frame, last frame)."""
    frame, spans = lattice.times[lattice.source[link]] // TICKS, []
    for name, duration, _ in lattice.marks.row(link):
        spans.append((model.hmm_names.index(name), frame, frame + duration // TICKS))
        frame = spans[-1][2]
    return spans
