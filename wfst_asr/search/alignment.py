"""An utterance's best path as words, phones and states."""

from dataclasses import dataclass, field, replace

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.acoustic.model import Model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.jit import hot
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcript import Segment
from wfst_asr.graph.graph import StateGraph
from wfst_asr.graph.lexicon import FIRST_MARK, Marks
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis import Path


@dataclass(frozen=True, eq=False)
class Alignment:
    """Words (pauses included) made of phones, and phones made of visits to their HMMs' states.

    It names no tied state, so it serves any model with the same phones and topologies.
    """

    table: Marks
    marks: np.ndarray
    """(words,) each one's entry in `table`."""
    phones: np.ndarray
    """(phones,) indices into the context's phones."""
    word_of: np.ndarray
    """(phones,)"""
    phone_of: np.ndarray
    """(visits,) A tee model that was skipped has no visit."""
    slots: np.ndarray
    """(visits,) the state's place in its HMM, from 0."""
    durations: np.ndarray
    """(visits,) in frames."""
    phone_scores: np.ndarray
    visit_scores: np.ndarray
    """Acoustic scores as HVite's: a visit's holds its emissions, its loops and the transition out of it."""
    _resolved: list = field(default_factory=lambda: [(None, None)], init=False, repr=False)
    """The last context table asked about and its answer, which many training passes share."""

    @classmethod
    def of(cls, graph: StateGraph, path: Path, frame_count: int) -> "Alignment":
        lexicon, topology = graph.lexicon, graph.topology
        labels = graph.fst.ilabel[path.arcs]
        is_piece = labels >= graph.labels.first_piece
        marks = labels[~is_piece & (labels >= FIRST_MARK)] - FIRST_MARK
        sizes = lexicon.phone_offsets[marks + 1] - lexicon.phone_offsets[marks]
        word_of = np.repeat(np.arange(len(marks), dtype=np.int32), sizes)
        phones = lexicon.phones[
            np.arange(len(word_of)) + (lexicon.phone_offsets[marks + 1] - np.cumsum(sizes))[word_of]
        ]
        pieces, acoustic = (labels[is_piece] - graph.labels.first_piece) >> 1, path.acoustic[is_piece]
        ends = topology.ends_hmm(pieces)
        phone_of, visits = np.cumsum(ends) - ends, topology.slot[pieces] >= 0
        leaves_state = ~visits[1:] & visits[:-1] & ~ends[:-1]
        visit_scores = (acoustic + np.append(acoustic[1:] * leaves_state, 0))[visits]
        return cls(
            table=lexicon.marks,
            marks=marks,
            phones=phones,
            word_of=word_of,
            phone_of=phone_of[visits].astype(np.int32),
            slots=topology.slot[pieces[visits]].astype(np.int16),
            durations=np.diff(path.starts[is_piece][visits], append=frame_count).astype(np.int32),
            phone_scores=np.bincount(phone_of, acoustic, len(phones)).astype(np.float32),
            visit_scores=visit_scores.astype(np.float32),
        )

    def contexts(self, context: Context) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each phone's position, left context, identity and right context: indices into `full_table`."""
        none, silence, phones = len(context.phones), context.silence, self.phones
        short, pause = (
            context.phones.index(name) if name else -1 for name in (silence.short_pause, silence.phone)
        )
        inner = np.append(False, self.word_of[1:] == self.word_of[:-1])
        seen = ~((phones == short) & inner & (np.roll(phones, 1) != short) & (context.kind == "cross-word"))
        neighbours, edges = np.concatenate([[none], phones[seen], [none]]), np.append(~inner[seen], True)
        if context.kind == "word-internal":
            neighbours[(neighbours == short) | (neighbours == pause)] = none
        apart = edges & (context.kind != "cross-word")
        position, left, right = (
            np.zeros(len(phones), int),
            np.full(len(phones), none),
            np.full(len(phones), none),
        )
        position[seen] = INITIAL * edges[:-1] + FINAL * edges[1:]
        left[seen], right[seen] = (
            np.where(apart[:-1], none, neighbours[:-2]),
            np.where(apart[1:], none, neighbours[2:]),
        )
        return position, left, phones, right

    def hmms(self, model: Model) -> np.ndarray:
        """(phones,) the model's HMM for each."""
        context, hmms = self._resolved[0]
        if context is not model.context:
            hmms = model.context.full_table[self.contexts(model.context)]
            if (hmms < 0).any():
                raise WfstAsrError("the model has no HMM for a phone of the alignment in its context")
            self._resolved[0] = model.context, hmms
        return hmms

    def occupancies(self, model: Model) -> Occupancies:
        """One tied state for each frame, and the transitions taken."""
        hmms = self.hmms(model)
        try:
            visited = model.hmm_states[hmms[self.phone_of], self.slots]
        except IndexError:
            visited = np.array([-1])
        if (visited < 0).any():
            raise WfstAsrError("the alignment was made with a model of other topologies")
        states, transitions = np.repeat(visited, self.durations), np.zeros(model.transition_offsets[-1])
        matrices = model.hmm_transitions[hmms]
        _count_transitions(
            matrices, model.transition_offsets, self.phone_of, self.slots, self.durations, transitions
        )
        frames = np.arange(len(states), dtype=np.int32)
        return Occupancies(frames, states, np.ones(len(states), np.float32), transitions)

    def segments(self, model: Model, scales: Scales | None = None) -> tuple[Segment, ...]:
        """The words, with their phones and states as parts."""
        times = (
            np.append(0, np.cumsum(self.durations, dtype=np.int64)) * model.front_end.frame_ticks
        ).tolist()
        states = [
            Segment(f"s{slot + 2}", times[n], times[n + 1], score, score)
            for n, (slot, score) in enumerate(
                zip(self.slots.tolist(), self.visit_scores.tolist(), strict=True)
            )
        ]
        cuts = np.searchsorted(self.phone_of, np.arange(len(self.phones) + 1)).tolist()
        phones = [
            Segment(
                model.context.phones[phone],
                times[a],
                times[b],
                score,
                score,
                model=model.hmm_names[hmm],
                parts=tuple(states[a:b]),
            )
            for phone, hmm, score, a, b in zip(
                self.phones, self.hmms(model), self.phone_scores.tolist(), cuts, cuts[1:], strict=False
            )
        ]
        cuts = np.searchsorted(self.word_of, np.arange(len(self.marks) + 1)).tolist()
        words = []
        for mark, a, b in zip(self.marks.tolist(), cuts, cuts[1:], strict=False):
            acoustic = float(self.phone_scores[a:b].sum(dtype=np.float64))
            word = self.table.segment(
                mark, phones[a].start, phones[b - 1].end, acoustic, None, scales or Scales()
            )
            words.append(replace(word, parts=tuple(phones[a:b])))
        return tuple(words)


@hot
def _count_transitions(
    matrices: np.ndarray,
    offsets: np.ndarray,
    phone_of: np.ndarray,
    slots: np.ndarray,
    durations: np.ndarray,
    counts: np.ndarray,
) -> None:
    visit = 0
    for phone in range(len(matrices)):
        first, state = offsets[matrices[phone]], 0
        size = round(np.sqrt(offsets[matrices[phone] + 1] - first))
        while visit < len(slots) and phone_of[visit] == phone:
            counts[first + state * size + slots[visit] + 1] += 1
            state = slots[visit] + 1
            counts[first + state * size + state] += durations[visit] - 1
            visit += 1
        counts[first + state * size + size - 1] += 1
