"""Small random systems: every kind of context, topology, pause and language."""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.units import Scales
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.grammar.slots import fill_slots
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.language.ngram.estimation import train_lm
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.search.beam.decoder import NO_PRUNING

STATES, DIMENSION = 7, 5
WORDS = ("W", "X", "Y", "Z")
FRONT_END = FrontEnd(kind="user", coefficients=DIMENSION, deltas=0, mean_norm="none")

# The moves besides each emitting state's self-loop and its step to the next. State 0 is the entry.
SHAPES = {
    "one": (1, []),
    "two": (2, []),
    "three": (3, []),
    "long": (4, []),
    "skips": (3, [(1, 3), (2, 4)]),
    "two entries": (2, [(0, 2), (1, 3)]),
    "ergodic": (3, [(1, 3), (3, 1)]),
    "no loop": (2, []),
    "tee": (1, [(0, 2)]),
}
GRAMMARS = (
    "(W | X | Y | Z)+",
    "[W] (/3/ X | /1/ Y Z | /2/ Y) [Z]",
    "(W X)* (Y {tagged} | Z)",
    "[<name>] [W <name>]; <name> = X | Y [Z]",
)


def transitions(rng, shape):
    states, moves = SHAPES[shape]
    allowed = np.eye(states + 2) + np.eye(states + 2, k=1)
    allowed[0, 0] = allowed[-1, -1] = 0
    allowed[1, 1] = shape != "no loop"
    for move in moves:
        allowed[move] = 1
    matrix = allowed * rng.uniform(0.2, 1, allowed.shape)
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-9)


def random_stream(rng, columns, *, tied=False, spaces=0, shared=False):
    """`tied` states all mix the same Gaussians; `shared` Gaussians draw on a few means and variances."""
    size = len(columns)
    sizes = np.full(STATES, 4) if tied else rng.integers(1, 4, STATES)
    count = 4 if tied else sizes.sum()
    means, variances = (3, 2) if shared else (count, count)
    weights = np.concatenate([rng.dirichlet(np.full(n, 3.0)) for n in sizes])
    return GaussianStream(
        columns=columns,
        means=rng.normal(size=(means, size)),
        variances=rng.uniform(0.5, 2, (variances, size)),
        mean_of=np.arange(count) % means,
        variance_of=np.arange(count) % variances,
        spaces=np.eye(size, size + 1) + 0.3 * rng.normal(size=(spaces, size, size + 1)),
        space_of=rng.integers(-1, spaces, count),
        offsets=np.append(0, np.cumsum(sizes)),
        gaussians=np.arange(sizes.sum()) % count,
        weights=weights,
        variance_floor=np.full(size, 1e-3),
    )


def random_model(seed, *, streams=1, **stream_options):
    """Phones a, b and c, of which c may be a tee model, and the pauses that the seed picks."""
    rng = np.random.default_rng(seed)
    kind = ("cross-word", "word-internal", "cross-word", "monophone")[seed % 4]
    pause = None if rng.random() < 0.15 else "sil"
    short = "sp" if pause and rng.random() < 0.6 else None
    phones = ("a", "b", "c", *filter(None, (pause, short)))
    plain = [shape for shape in SHAPES if shape != "tee"]
    shapes = [*rng.choice(plain, 2), rng.choice([*plain, *["tee"] * 6])]
    shapes += [rng.choice(["one", "ergodic"]), rng.choice(["tee", "tee", "one"])][: len(phones) - 3]
    sides = 1 if kind == "monophone" else len(phones) + 1
    table = np.zeros((4 if kind != "monophone" and rng.random() < 0.5 else 1, sides, len(phones), sides), int)
    hmm_states, owners = [], []
    for phone, shape in enumerate(shapes):
        variants = 4 if phone < 3 and kind != "monophone" else 1
        # Some phones ignore their right context, which lets the compiler close their words at once.
        cells = (*table.shape[:2], sides if rng.random() < 0.8 else 1)
        table[:, :, phone] = len(owners) + rng.integers(0, variants, cells)
        size = SHAPES[shape][0]
        for _ in range(variants):
            states = (2 * phone + np.arange(size) + rng.integers(0, 2, size)) % STATES
            hmm_states.append([*states, *[-1] * (4 - size)])
            owners.append(phone)
    silence = Silence(pause, short, required_at_ends=bool(pause) and rng.random() < 0.3)
    columns = np.array_split(rng.permutation(DIMENSION) if streams > 1 else np.arange(DIMENSION), streams)
    return Model(
        FRONT_END,
        tuple(random_stream(rng, part, **stream_options) for part in columns),
        rng.uniform(0.5, 1.5, (STATES, streams)) if streams > 1 else np.ones((STATES, 1)),
        tuple(transitions(rng, shape) for shape in shapes),
        np.array(hmm_states),
        np.array(owners),
        tuple(f"{phones[owner]}{number}" for number, owner in enumerate(owners)),
        Context(kind, phones, table, silence),
    )


def random_lexicon(seed):
    """With homophones, a word that starts another, a word of one phone and a word with two variants."""
    rng = np.random.default_rng(seed)
    short, other = (
        [("a",), ("b",), ("a", "c"), ("c", "b")][rng.integers(4)],
        tuple(rng.permutation(["a", "b"]).tolist()),
    )
    spellings = [("W", short), ("X", other), ("Y", other), ("Z", (*short, "b")), ("Z", ("b", "c", "a"))]
    return Lexicon(
        Pronunciation(word, phones, rng.uniform(0.3, 1), None, rng.uniform(0.2, 0.8) if seed % 2 else None)
        for word, phones in spellings
    )


def random_ngram(seed, words=WORDS):
    rng = np.random.default_rng(seed)
    sentences = [rng.choice(words, rng.integers(1, 4)).tolist() for _ in range(8)]
    return train_lm([*sentences, list(words)], order=int(rng.integers(1, 4)), smoothing="witten-bell")


def random_language(seed):
    kind = seed % 7
    if kind < len(GRAMMARS):
        return Grammar.from_jsgf(f"#JSGF V1.0; grammar g; public <all> = {GRAMMARS[kind]};")
    if kind < 6:
        return random_ngram(seed)
    outer = random_ngram(seed, ("W", "X", "$name")).to_acceptor()
    return fill_slots(outer, {"name": Grammar.from_phrases(["Y", "Z W"])})


class Case(NamedTuple):
    recognizer: Recognizer
    log_likelihoods: np.ndarray
    """(frames, states)"""


def random_case(seed, *, frames=10, language=None):
    rng = np.random.default_rng([seed, frames])
    scales = Scales(rng.uniform(0.5, 3), rng.uniform(-2, 1), rng.uniform(0.5, 2))
    recognizer = Recognizer.compile(
        random_model(seed),
        random_lexicon(seed),
        language or random_language(seed),
        scales=scales,
        beams=NO_PRUNING,
    )
    return Case(recognizer, rng.uniform(-8, 0, (frames, STATES)).astype(np.float32))
