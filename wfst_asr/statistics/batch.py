"""A batch of speech with its scores, which is what each worker gets in a pass over a corpus."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.visits import Visits
from wfst_asr.statistics.evidence import Evidence, with_silence_weight


class SpeechBatch(NamedTuple):
    """Utterances that share a model, with their features end to end."""

    utterances: tuple[Utterance, ...]
    starts: np.ndarray
    """(utterances + 1,) the first frame of each."""
    model: Model
    """Adapted, if the speaker has a transform."""
    scores: Scores
    """`scores.features` are the projected features, before any speaker transform."""

    def each(self) -> Iterator[tuple[Utterance, Scores]]:
        """Each utterance with its own scores, to be used before the next is taken."""
        for utterance, first, last in zip(self.utterances, self.starts, self.starts[1:], strict=False):
            yield utterance, self.scores.over(self.scores.features[first:last])
        self.scores.block[0] = -1

    def attempt_each[R](self, job: Callable[[Utterance, Scores], R]) -> tuple[dict[str, R], dict[str, str]]:
        """By name, the job's result for each utterance, and the cause for each that failed."""
        results, failures = {}, {}
        for utterance, scores in self.each():
            try:
                results[utterance.name] = job(utterance, scores)
            except WfstAsrError as error:
                failures[utterance.name] = str(error)
        return results, failures

    def adapted_features(self) -> np.ndarray:
        """The features in the one space that all the Gaussians share, as after a global CMLLR transform."""
        features = self.scores.features
        for stream in self.model.streams:
            space = stream.space_of[0]
            if space >= 0 and (stream.space_of == space).all():
                matrix, features = stream.spaces[space], features.copy()
                features[:, stream.columns] = features[:, stream.columns] @ matrix[:, :-1].T + matrix[:, -1]
        return features

    def aligned(self, evidence: Evidence, *, silence_weight: float = 1.0) -> Occupancies:
        """The batch's occupancies, from the evidence that its utterances have, with silence's scaled."""
        none = np.zeros(0, np.int32)
        empty = Occupancies(none, none, none.astype(np.float32), np.zeros(self.model.transition_offsets[-1]))
        parts, starts = self._having(evidence, Occupancies)
        visits = self.visits(evidence)
        joined = Occupancies.join([*parts, visits.occupancies(self.model) if visits else empty], [*starts, 0])
        return with_silence_weight(joined, self.model, silence_weight)

    def visits(self, evidence: Evidence) -> Visits | None:
        """The alignments that the batch's utterances have, end to end; None if they have none."""
        alignments, starts = self._having(evidence, Alignment)
        return Alignment.join(alignments, starts) if alignments else None

    def _having[R](self, evidence: Evidence, kind: type[R]) -> tuple[list[R], list[int]]:
        """The evidence of one kind, and the first frames of its utterances."""
        pairs = zip((evidence.get(each.name) for each in self.utterances), self.starts.tolist(), strict=False)
        found = [(part, start) for part, start in pairs if isinstance(part, kind)]
        return [part for part, _ in found], [start for _, start in found]


Batch = SpeechBatch
"""The name that version 0.1 documented."""
