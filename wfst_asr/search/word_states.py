"""Scoring only the states that a lattice's words need, around the times at which they need them."""

from collections.abc import Iterator

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.graph.graph import Graph
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice.lattice import Lattice

SLACK_SECONDS = 0.15
"""How far a word may at least reach beyond its link."""

_UNSCORED = -1e6
_ANY = -1


class WordStates:
    """The tied states that each word may use in any context, worked out when first needed."""

    def __init__(self, model: HmmSet, lexicon: Lexicon) -> None:
        self.model, self.lexicon, self._silent = model, lexicon, model.silence_states()
        self._slack, silence = model.frames_in(SLACK_SECONDS), model.context.silence
        self._numbers = {phone: number for number, phone in enumerate(model.context.phones)}
        self._contexts = self._numbers | dict.fromkeys((silence.phone or "", silence.short_pause or ""), _ANY)
        self._words: dict[str, np.ndarray] = {}
        self._phones: dict[tuple[int, int, int], np.ndarray] = {}

    def blocks(self, lattice: Lattice | None, graph: Graph, scores: Scores) -> Iterator[np.ndarray]:
        """(frames, states) log likelihoods, a block at a time, with the unneeded states ruled out.

        Without a lattice, or if its times don't fit the speech, all the graph's states are needed throughout.
        """
        count = self.model.state_count
        in_graph = np.zeros(count + 1, bool)
        in_graph[graph.labels.steps[:, :, 0]] = True
        starts = np.arange(0, scores.frame_count, WIDTH)
        needed = np.broadcast_to(in_graph[:count], (len(starts), count))
        if (
            lattice is not None
            and not self.model.context.is_ctc
            and self._is_timed(lattice, scores.frame_count)
        ):
            needed = needed & self._nearby(lattice, len(starts))
        window = np.empty((count, WIDTH), np.float32)
        for first, mask in zip(starts.tolist(), needed, strict=True):
            states = np.flatnonzero(mask)
            part = scores.matrix(first, first + WIDTH, states)
            window.fill(_UNSCORED)
            window[states, : len(part)] = part.T
            yield window.T[: len(part)]

    def _is_timed(self, lattice: Lattice, frame_count: int) -> bool:
        frames = lattice.times / self.model.frame_ticks
        forward = not lattice.cyclic and (frames[lattice.target] >= frames[lattice.source]).all()
        return bool(forward and frames[0] == 0 and abs(frames[-1] - frame_count) <= self._slack)

    def _nearby(self, lattice: Lattice, blocks: int) -> np.ndarray:
        """(blocks, states)"""
        frames = lattice.times // self.model.frame_ticks
        changes = np.zeros((blocks + 1, len(lattice.words)), np.int32)
        np.add.at(
            changes, (np.clip((frames[lattice.source] - self._slack) // WIDTH, 0, blocks), lattice.label), 1
        )
        np.add.at(
            changes,
            (np.minimum((frames[lattice.target] + self._slack) // WIDTH + 1, blocks), lattice.label),
            -1,
        )
        present = np.cumsum(changes, axis=0)[:-1] > 0
        needed = np.tile(self._silent, (blocks, 1))
        for label in (np.flatnonzero(present[:, 1:].any(axis=0)) + 1).tolist():
            needed[np.flatnonzero(present[:, label])[:, None], self._of_word(lattice.words[label])] = True
        return needed

    def _of_word(self, word: str) -> np.ndarray:
        if word not in self._words:
            parts = []
            for entry in self.lexicon[word]:
                around = [_ANY, *(self._contexts[phone] for phone in entry.phones), _ANY]
                parts += [
                    self._of_phone(around[place], self._numbers[phone], around[place + 2])
                    for place, phone in enumerate(entry.phones)
                ]
            self._words[word] = np.concatenate(parts)
        return self._words[word]

    def _of_phone(self, left: int, phone: int, right: int) -> np.ndarray:
        if (left, phone, right) not in self._phones:
            sides = [slice(None) if side == _ANY else side for side in (left, right)]
            hmms = self.model.context.full_table[:, sides[0], phone, sides[1]]
            states = np.unique(self.model.hmm_states[hmms[hmms >= 0]])
            self._phones[left, phone, right] = states[states >= 0]
        return self._phones[left, phone, right]
