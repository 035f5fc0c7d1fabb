"""Transcribed speech, and the passes over it that training and adaptation are made of."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.lexicon.coverage import check_coverage
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis.trellis import Trellis
from wfst_asr.statistics.accumulator import Statistics, accumulate
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.graphs import TranscriptGraphs, Words
from wfst_asr.statistics.options import DEFAULT_BEAM

log = logging.getLogger(__name__)


# Batches are small enough for all workers to have several, and large enough to fill the scoring lanes.
_BATCHES, _FEWEST_FRAMES, _MOST_FRAMES = 24, 10_000, 80_000
_LOADED_FRAMES = 8000  # Spliced, about so many stay in the cache until they are projected.


class _Compiled(NamedTuple):
    """Graphs, and what they were compiled for."""

    key: tuple[str, bool]
    lexicon: Lexicon
    words: set[str]
    graphs: TranscriptGraphs


@dataclass(frozen=True, eq=False)
class Speech:
    """Utterances with their features, words, pronunciations and speakers' transforms.

    `transcripts` takes the place of the utterances' own words, as a first pass's hypotheses do
    in unsupervised adaptation. With `labels`, transcripts name phones or HMMs, and need no lexicon.
    """

    features: FeatureSet
    lexicon: Lexicon = field(default_factory=Lexicon)
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    transcripts: Mapping[str, tuple[str, ...]] | None = None
    failed: dict[str, str] = field(default_factory=dict)
    """The cause for each utterance that a pass had to skip. Subsets and other copies share this table."""
    labels: bool = False
    _last: list[_Compiled] = field(default_factory=list, repr=False)
    """The graphs of the latest pass, if any. Copies share this list, so graphs last for a whole stage."""

    @property
    def utterances(self) -> tuple[Utterance, ...]:
        return self.features.utterances

    @property
    def frame_count(self) -> int:
        return sum(self.features.frame_count(utterance) for utterance in self.utterances)

    def subset(self, utterances: Iterable[Utterance | str]) -> Speech:
        return replace(self, features=self.features.subset(utterances))

    def sample(self, frames: int) -> Speech:
        """Utterances at even steps through the data, with about this many frames in all."""
        count = len(self.utterances)
        wanted = min(count, -(-count * frames // max(self.frame_count, 1)))
        return self.subset(self.utterances[index * count // wanted] for index in range(wanted))

    def words(self, utterance: Utterance) -> tuple[str, ...] | None:
        return utterance.words if self.transcripts is None else self.transcripts.get(utterance.name)

    def check_words(self) -> None:
        """Warn of words that the lexicon lacks, and raise an error if it lacks most of them.

        The garbage model would take their speech, and training would then seem to go well.
        """
        counts = self._word_counts()
        coverage = check_coverage(counts, self.lexicon)
        uses = sum(gap.uses for gap in coverage.missing_words)
        cause = f"the dictionary lacks {uses} of the {counts.total()} words of the transcripts"
        # A large corpus has many rare words, so the lack of most distinct words matters only if they add up.
        most_distinct = 2 * len(coverage.missing_words) > len(counts) and 10 * uses > counts.total()
        if 2 * uses > counts.total() or most_distinct:
            raise WfstAsrError(f"{cause}; add them, for instance with `wfst-asr g2p`\n{coverage}")
        if uses:
            log.warning("%s", f"{cause}; `wfst-asr validate --dict` lists them")

    def skip(self, failures: Mapping[str, str]) -> None:
        """Note in `failed` why these utterances are left out. Each is logged the first time."""
        for name, cause in failures.items():
            if name not in self.failed:
                log.warning("skipped %s: %s", name, cause)
            self.failed[name] = cause

    def usable(self) -> Speech:
        """The speech without the utterances that have failed. It is an error if most of them have."""
        names = [utterance.name for utterance in self.utterances]
        lost = [name for name in names if name in self.failed]
        if 2 * len(lost) > len(names):
            raise WfstAsrError(
                f"{len(lost)} of the {len(names)} utterances can't be used; "
                f"the first is {lost[0]}: {self.failed[lost[0]]}"
            )
        return self.subset(name for name in names if name not in self.failed) if lost else self

    def compiler(self, model: Model) -> Compiler:
        """A compiler for the transcripts. Words that the lexicon lacks go to the garbage model, if any."""
        return self.graphs(model).compiler

    def graphs(self, model: Model) -> TranscriptGraphs:
        """The transcripts' graphs, which are those of the last pass if they still fit."""
        key, words = (model.tying, self.labels), set(self._word_counts())
        if not (
            self._last
            and (last := self._last[0]).key == key
            and last.lexicon is self.lexicon
            and words <= last.words
        ):
            compiler = Compiler.for_transcripts(model, self.lexicon, sorted(words))
            self._last[:] = [
                _Compiled(key, self.lexicon, words, TranscriptGraphs(compiler, labels=self.labels))
            ]
        return self._last[0].graphs

    def _word_counts(self) -> Counter[str]:
        utterances = () if self.labels else self.utterances
        return Counter(chain.from_iterable(self.words(utterance) or () for utterance in utterances))

    def batches(self, *, per_speaker: bool = False) -> list[tuple[Utterance, ...]]:
        """The utterances by speaker, in batches that don't depend on the number of workers.

        A batch has one speaker if there are transforms or `per_speaker` is set.
        """
        limit = min(max(self.frame_count // _BATCHES, _FEWEST_FRAMES), _MOST_FRAMES)
        batches: list[list[Utterance]] = []
        frames = limit
        for utterances in by_speaker(self.utterances).values():
            frames = limit if per_speaker or self.transforms else frames
            for utterance in utterances:
                if frames >= limit:
                    batches.append([])
                    frames = 0
                batches[-1].append(utterance)
                frames += self.features.frame_count(utterance)
        return [tuple(batch) for batch in batches]

    def map[R](
        self,
        model: Model,
        function: Callable[[SpeechBatch], R],
        *,
        per_speaker: bool = False,
        progress: str | None = None,
        processes: bool = False,
    ) -> Iterator[R]:
        """`function` of each batch, in parallel and in order."""
        work = partial(_on_batch, self, model, function)
        batches = self.batches(per_speaker=per_speaker)
        if processes and batches and len(batches[0]) > 1:
            batches[:1] = batches[0][:1], batches[0][1:]  # The forks wait for the first, so let it be short.
        return parallel_map(work, batches, progress=progress, processes=processes)

    def align(self, model: Model, *, beam: float = DEFAULT_BEAM) -> dict[str, Alignment]:
        """Viterbi alignments. An utterance that can't be aligned is logged and left out.

        With `labels` they hold the visits to states and their scores, but no words or phones.
        """
        alignments: dict[str, Alignment] = {}
        for found in self._search(model, beam, best_alignment, lambda _, found: found, "aligning"):
            # A forked worker sends back its own copy of the table, and all the alignments can share one.
            for name, alignment in found.items():
                alignments[name] = replace(alignment, table=next(iter(alignments.values()), alignment).table)
        return alignments

    def statistics(
        self,
        model: Model,
        evidence: Evidence,
        *,
        target: tuple[Model, Callable[[SpeechBatch], np.ndarray]] | None = None,
    ) -> Statistics:
        """Statistics from evidence, which may be that of another model with the same topologies.

        For single-pass retraining, `target` is a model with the same mixtures and a function that gives
        its features for a batch: the sums are then of those.
        """

        def work(batch: SpeechBatch) -> Statistics:
            other = (target[0].streams, target[1](batch)) if target else None
            return accumulate(batch.model, batch.scores, batch.aligned(evidence), target=other)

        return Statistics.total(self.map(model, work))

    def baum_welch(self, model: Model, *, beam: float = DEFAULT_BEAM) -> Statistics:
        """Statistics over all paths through the transcripts, with their total log likelihood."""

        def gather(batch: SpeechBatch, found: dict[str, tuple[Occupancies, float]]) -> Statistics:
            occupancies = batch.aligned({name: part for name, (part, _) in found.items()})
            total = sum(likelihood for _, likelihood in found.values())
            return replace(accumulate(batch.model, batch.scores, occupancies), log_likelihood=total)

        return Statistics.total(self._search(model, beam, Trellis.forward_backward, gather, "Baum-Welch"))

    def _search[T, R](
        self,
        model: Model,
        beam: float,
        search: Callable[[Trellis], T],
        gather: Callable[[SpeechBatch, dict[str, T]], R],
        progress: str,
    ) -> Iterator[R]:
        """For each batch, what `gather` makes of the `search` of each utterance's trellis."""
        graphs = self.graphs(model)
        # Compiling holds the interpreter lock, so it takes forks. Searching kept graphs needs only threads.
        compiles = not graphs.has_all(map(self.words, self.utterances))

        def work(batch: SpeechBatch) -> tuple[R, dict[str, str], dict[Words, ArrayFst]]:
            found, failures = batch.attempt_each(
                lambda one, scores: search(
                    Trellis(graphs.of(self.words(one)), batch.model, scores, beam=beam)
                )
            )
            compiled = graphs.export(map(self.words, batch.utterances)) if compiles else {}
            return gather(batch, found), failures, compiled

        for result, failures, compiled in self.map(model, work, progress=progress, processes=compiles):
            self.skip(failures)
            graphs.keep(compiled)
            yield result


def best_alignment(trellis: Trellis) -> Alignment:
    return Alignment.of(trellis.graph, trellis.viterbi(), trellis.frame_count)


def _on_batch[R](
    speech: Speech, model: Model, function: Callable[[SpeechBatch], R], utterances: tuple[Utterance, ...]
) -> R:
    if transform := speech.transforms.get(utterances[0].speaker):
        model = transform.apply(model)
    starts = np.cumsum([0, *(speech.features.frame_count(utterance) for utterance in utterances)])
    features = np.empty((starts[-1], model.dimension), np.float32)
    step = -(-len(utterances) * _LOADED_FRAMES // len(features))
    for first in range(0, len(utterances), step):
        loaded = speech.features.load_all(utterances[first : first + step], model.front_end)
        features[starts[first] : starts[first] + len(loaded)] = model.project(loaded)
    return function(SpeechBatch(utterances, starts, model, model.scores(features, projected=True)))
