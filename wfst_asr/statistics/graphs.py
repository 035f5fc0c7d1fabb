"""The graphs of a corpus's transcripts. They are compiled once, and kept for as long as the tying stays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wfst_asr.acoustic.context_rule import ContextRule, contexts
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.graph.graph import StateGraph
from wfst_asr.language.acceptor import WordAcceptor

Words = tuple[str, ...]

_MOST_ARCS = 10_000_000
"""How many arcs are kept, in about 240 MB. The graphs of further speech are compiled again in each pass."""


class TranscriptGraphs:
    """The graph of each transcript, whose items are words or, with `labels`, names of HMMs.

    Threads can share one. A forked worker hands what it compiled to its parent by `export` and `keep`.
    """

    def __init__(self, compiler: Compiler, *, labels: bool = False) -> None:
        self.compiler, self.labels = compiler, labels
        self._kept: dict[Words, ArrayFst] = {}
        self._arc_count = 0
        self._first: StateGraph | None = None
        """Kept graphs differ from this one only in their arcs."""

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers compile their own graphs, since each needs only a few."""
        return vars(TranscriptGraphs(self.compiler, labels=self.labels))

    def of(self, words: Words | None) -> StateGraph:
        if words is None or (self.labels and not words):
            raise WfstAsrError("it has no transcript")
        if self._first and words in self._kept:
            return self._first._replace(fst=self._kept[words])
        if self.labels:
            model = self.compiler.model
            graph = self.compiler.label_graph([model.hmm_names[hmm] for hmm in labelled_hmms(model, words)])
        else:
            graph = self.compiler.state_graph(WordAcceptor.of_sentence(words))
        self._first = self._first or graph
        if graph.lexicon is self._first.lexicon:
            self.keep({words: graph.fst})
        return graph

    def has_all(self, transcripts: Iterable[Words | None]) -> bool:
        return all(words in self._kept for words in transcripts)

    def export(self, transcripts: Iterable[Words | None]) -> dict[Words, ArrayFst]:
        return {words: self._kept[words] for words in transcripts if words and words in self._kept}

    def keep(self, graphs: Mapping[Words, ArrayFst]) -> None:
        for words, fst in graphs.items():
            if self._first and words not in self._kept and self._arc_count < _MOST_ARCS:
                self._kept[words] = fst
                self._arc_count += fst.arc_count


def labelled_hmms(model: HmmSet, labels: Sequence[str]) -> list[int]:
    """The HMM that each label names, as `a-b+c` does.

    If the labels are all plain phones, and not all of those have an HMM of that name, they take their
    contexts from each other. Words are then taken to end at the pauses.
    """
    context = model.context
    if not set(labels) <= set(context.phones) or set(labels) <= set(model.hmm_names):
        return [model.hmm_named(label) for label in labels]
    phones = np.array([context.phones.index(label) for label in labels])
    pause, short = (
        np.isin(labels, [name or ""]) for name in (context.silence.phone, context.silence.short_pause)
    )
    opens_word = pause | np.append(True, (pause | short)[:-1])
    opens_utterance = np.arange(len(phones)) == 0
    hmms = context.full_table[tuple(contexts(ContextRule.of(context), phones, opens_word, opens_utterance))]
    if hmms.min() < 0:
        raise WfstAsrError(f"there is no model for {labels[hmms.argmin()]} in its context")
    return hmms.tolist()
