"""Small model sets: HTK text that uses every macro, and random models like those that training makes."""

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.features.front_end import FrontEnd

TRANSP = "<TRANSP> 3 0 1 0 0 0.6 0.4 0 0 0"

EVERY_MACRO = """~o <HmmSetId> demo <StreamInfo> 2 2 2 <VecSize> 4 <GenD><USER><DiagC>
~v "varFloor1" <Variance> 2 0.01 0.02
~u "spare" <Mean> 2 7 7
~u centre <Mean> 2 0.5 -0.5
~v 'wide' <Variance> 2 2 3
~w "sw" <SWeights> 2 1 0.5
~d "dur" <Duration> 2 1 2
~m "caf\\303\\251" ~u centre <Variance> 2 1 4
~t "T" <TransP> 3 0 1 0 0 0.6 0.4 0 0 0
~s "shared" <NumMixes> 3 1 ~w "sw"
<Stream> 1 <Mixture> 1 0.25 ~m "caf\\303\\251" <Mixture> 3 0.75 ~u centre ~v wide
<Stream> 2 <Mean> 2 1 2 <Variance> 2 5 6 ~d "dur"
~h "a" <BeginHMM> <NumStates> 3 <State> 2 ~s "shared" ~t "T" <EndHMM>
~h "b" <BeginHMM> <VecSize> 4 <USER> <NumStates> 3 <State> 2
<Stream> 2 <RClass> 1 <Mean> 2 3 4 ~v wide <Stream> 1 ~m "caf\\303\\251"
<TransP> 3 0 0.7 0.3 0 0.5 0.5 0 0 0 <Duration> 1 9 <EndHMM>
~b "two" <MMFIdMask> * <Parameters> MIXBASE <StreamInfo> 2 2 2 <NumClasses> 2
<Class> 1 {a.state[2].stream[1].mix[3]}
<Class> 2 {b.state[2].mix[1], (a,b*).state[2-4].stream[2].mix[1-8]}
~r "tree" <BaseClass> ~b "two" <Node> 1 2 2 3 <TNode> 2 1 1 <TNode> 3 1 2
"""


def from_text(folder, text, **options):
    (folder / "set.mmf").write_text(text)
    return import_model(folder / "set.mmf", **options)


def named_set(folder, names, *, tee=(), **options):
    """A set with one distinct HMM for each name."""
    text = "~o <VECSIZE> 1 <USER>\n"
    for number, name in enumerate(names.split()):
        matrix = TRANSP.replace("0 1 0", "0 0.5 0.5") if name in tee else TRANSP
        text += f'~h "{name}" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 <MEAN> 1 {number} <VARIANCE> 1 1 '
        text += f"{matrix} <ENDHMM>\n"
    return from_text(folder, text, **options)


def random_model(seed=0, *, kind="cross-word", positions=1, front_end=None, projected=False, columns=None):
    """Phones a, b, c, and a pause, over 6 values."""
    rng = np.random.default_rng(seed)
    front_end = front_end or FrontEnd(coefficients=2, deltas=1, mean_norm="utterance")
    streams = []
    for own in columns or [np.arange(6)]:
        shape = (24, len(own))
        weights = rng.dirichlet([2, 2], 12).ravel()
        parts = (rng.normal(size=shape), rng.uniform(0.5, 2, shape), np.arange(13) * 2, weights)
        streams.append(GaussianStream.untied(np.array(own), *parts, np.full(len(own), 0.01)))
    sides = 1 if kind == "monophone" else 5
    table = rng.integers(1, 20, (positions, sides, 4, sides))
    table[:, :, 3] = 0
    if kind == "word-internal":
        table[:, 3] = table[:, 4]
        table[..., 3] = table[..., 4]
    matrix = np.array([[0, 1, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.7, 0.3], [0, 0, 0, 0]])
    return Model(
        front_end,
        tuple(streams),
        rng.uniform(0.5, 1, (12, len(streams))) if columns else np.ones((12, 1)),
        (matrix,),
        np.column_stack([np.arange(20) % 12, rng.integers(0, 12, 20)]),
        np.zeros(20),
        tuple(f"hmm.{number}" for number in range(20)),
        Context(kind, ("a", "b", "c", "sil"), table, Silence()),
        rng.normal(size=(6, front_end.dimension + 1)) / 3 if projected else None,
    )


def random_matrices(rng, count, size):
    return np.eye(size, size + 1) + rng.normal(size=(count, size, size + 1)) / (3 * size)


def mutations(data, count, seed=0):
    """Copies of the bytes that are cut short, or have a piece changed, lost or doubled."""
    rng = np.random.default_rng(seed)
    pieces = [
        b"",
        b"0",
        b"-1",
        b"999999999999",
        b"nan",
        b"1e99",
        b'"',
        b"~",
        b"<",
        b"\xff",
        b"*9",
        b" ",
        b"\n",
    ]
    for _ in range(count):
        start = rng.integers(len(data))
        end = start + rng.integers(6)
        edits = [b"", pieces[rng.integers(len(pieces))] + data[end:], rng.bytes(1) + data[start + 1 :]]
        edits += [edits[1], data[max(0, start - rng.integers(60)) :], data[start + rng.integers(60) :]]
        yield data[:start] + edits[rng.integers(len(edits))]
