"""An utterance's best path as words, phones and states."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Segment
from wfst_asr.graph.graph import StateGraph
from wfst_asr.graph.lexicon import FIRST_WORD_END, WordEnds
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis.trellis import GraphPath
from wfst_asr.search.visits import Visits


@dataclass(frozen=True, eq=False)
class Alignment:
    """Words (pauses included) made of phones, and phones made of visits to their HMMs' states.

    It names no tied state, so it serves any model with the same phones and topologies.
    """

    table: WordEnds
    word_ends: np.ndarray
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

    @classmethod
    def of(cls, graph: StateGraph, path: GraphPath, frame_count: int) -> Alignment:
        lexicon, topology = graph.lexicon, graph.topology
        labels = graph.fst.ilabel[path.arcs]
        is_piece = labels >= graph.labels.first_piece
        word_ends = labels[~is_piece & (labels >= FIRST_WORD_END)] - FIRST_WORD_END
        sizes = lexicon.phone_offsets[word_ends + 1] - lexicon.phone_offsets[word_ends]
        word_of = np.repeat(np.arange(len(word_ends), dtype=np.int32), sizes)
        phones = lexicon.phones[
            np.arange(len(word_of)) + (lexicon.phone_offsets[word_ends + 1] - np.cumsum(sizes))[word_of]
        ]
        pieces, acoustic = (labels[is_piece] - graph.labels.first_piece) >> 1, path.acoustic[is_piece]
        ends = topology.ends_hmm(pieces)
        phone_of, visits = np.cumsum(ends) - ends, topology.slot[pieces] >= 0
        leaves_state = ~visits[1:] & visits[:-1] & ~ends[:-1]
        visit_scores = (acoustic + np.append(acoustic[1:] * leaves_state, 0))[visits]
        return cls(
            table=lexicon.word_ends,
            word_ends=word_ends,
            phones=phones,
            word_of=word_of,
            phone_of=phone_of[visits].astype(np.int32),
            slots=topology.slot[pieces[visits]].astype(np.int16),
            durations=np.diff(path.starts[is_piece][visits], append=frame_count).astype(np.int32),
            phone_scores=np.bincount(phone_of, acoustic, len(phones)).astype(np.float32),
            visit_scores=visit_scores.astype(np.float32),
        )

    @staticmethod
    def join(alignments: Sequence[Alignment], starts: Sequence[int]) -> Visits:
        """The visits of at least one alignment, end to end, each from its frame in `starts`."""
        phones, word_of, phone_of, slots, durations = (
            np.concatenate([getattr(alignment, part) for alignment in alignments])
            for part in ("phones", "word_of", "phone_of", "slots", "durations")
        )
        sizes = np.array([(len(alignment.phones), len(alignment.slots)) for alignment in alignments])
        (first_phone, first_visit), visits = (np.cumsum(sizes, axis=0) - sizes).T, sizes[:, 1]
        opens = np.zeros(len(phones) + 1, bool)
        opens[first_phone] = True
        passed = np.append(0, np.cumsum(durations))
        shifts = np.repeat((starts - passed[first_visit]).astype(np.int32), visits)
        frames = np.arange(passed[-1], dtype=np.int32) + np.repeat(shifts, durations)
        opens_word = opens[:-1] | (np.diff(word_of, prepend=-1) != 0)
        phone_of = phone_of + np.repeat(first_phone, visits)
        return Visits(phones, opens_word, opens[:-1], phone_of, slots, durations, frames)

    def hmms(self, model: HmmSet) -> np.ndarray:
        """(phones,) the model's HMM for each."""
        return self.join([self], [0]).hmms(model)

    def occupancies(self, model: HmmSet) -> Occupancies:
        """One tied state for each frame, and the transitions taken."""
        return self.join([self], [0]).occupancies(model)

    def phone_segments(self, model: HmmSet, names: Sequence[str], hmms: Iterable[int]) -> list[Segment]:
        """The phones, which have these names and HMMs, with their states as parts."""
        times = (np.append(0, np.cumsum(self.durations, dtype=np.int64)) * model.frame_ticks).tolist()
        states = [
            Segment(f"s{slot + 2}", times[n], times[n + 1], score, score)
            for n, (slot, score) in enumerate(
                zip(self.slots.tolist(), self.visit_scores.tolist(), strict=True)
            )
        ]
        cuts = np.searchsorted(self.phone_of, np.arange(len(names) + 1)).tolist()
        return [
            Segment(
                name, times[a], times[b], score, score, model=model.hmm_names[hmm], parts=tuple(states[a:b])
            )
            for name, hmm, score, a, b in zip(
                names, hmms, self.phone_scores.tolist(), cuts, cuts[1:], strict=False
            )
        ]

    def segments(self, model: HmmSet, scales: Scales | None = None) -> tuple[Segment, ...]:
        """The words, with their phones and states as parts."""
        names = [model.context.phones[phone] for phone in self.phones]
        phones = self.phone_segments(model, names, self.hmms(model))
        cuts = np.searchsorted(self.word_of, np.arange(len(self.word_ends) + 1)).tolist()
        times = [0, *(phone.end or 0 for phone in phones)]
        acoustic = np.bincount(self.word_of, self.phone_scores, len(self.word_ends))
        words = self.table.segments(
            self.word_ends, [times[cut] for cut in cuts], acoustic, None, scales or Scales()
        )
        return tuple(
            replace(word, parts=tuple(phones[a:b])) for word, a, b in zip(words, cuts, cuts[1:], strict=False)
        )
