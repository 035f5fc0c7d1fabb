"""The lattice and the confusion network as users see them.

Each operation is a function of a module beside this one. It takes a `BaseLattice`, and is bound here as a
method, so that no operation has to import this module.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pynini

from wfst_asr.base.files import StrPath
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.lattice import determinization, drawing, nbest as hypotheses, paths, rescoring, transducers
from wfst_asr.lattice.formats import table
from wfst_asr.lattice.risk import alignment, decoding
from wfst_asr.lattice.risk.confusion import Slots
from wfst_asr.lattice.structure import LINK_ARRAYS as LINK_ARRAYS, TOTALS_ONLY, BaseLattice
from wfst_asr.lattice.vocabulary import NULL, is_silent


class Lattice(BaseLattice):
    """An immutable graph of word hypotheses, whose links are rows of read-only arrays.

    The constructor drops what lies on no path and renumbers nodes, links and words. Node 0 is then
    the start and the last node the end, links are in order of `source`, and `source < target`
    unless `cyclic`. Without `start` and `end`, they are the only nodes that no link enters, and leaves.

    Scores are unscaled natural logs. Every word but `!NULL` takes the word penalty, as in HTK.
    """

    @classmethod
    def from_words(cls, words: Transcript | Iterable[str], *, name: str | None = None) -> Lattice:
        """The lattice of one sentence, between `<s>` and `</s>`. A transcript's times are kept."""
        if isinstance(words, str):
            words = words.split()
        spans: list[tuple[str, int | None, int | None]]
        if isinstance(words, Transcript):
            name = words.name if name is None else name
            spans = [(part.label, part.start, part.end) for part in words.segments if not part.silent]
        else:
            spans = [(word, None, None) for word in words]
        labels, times = ["<s>"], [0, (spans[0][1] or 0) if spans else 0]
        for label, start, end in [*spans, ("</s>", None, None)]:
            if start is not None and start > times[-1]:
                labels.append(NULL)
                times.append(start)
            if not is_silent(label) or label == "</s>":
                labels.append(label)
                times.append(end or times[-1])
        if labels[-2] == "</s>":  # The sentence had its own.
            del labels[-1], times[-1]
        links = np.arange(len(labels))
        return cls(
            name=name or "",
            words=(NULL, *labels),
            times=times,
            source=links,
            target=links + 1,
            word=links + 1,
        )

    @classmethod
    def from_pynini(
        cls,
        fst: pynini.Fst,
        words: Sequence[str] | None = None,
        *,
        name: str = "",
        original: Lattice | None = None,
    ) -> Lattice:
        """The lattice of an FST's output side, in which label i is `words[i]`, or else its symbol.

        If the FST stems from `original.to_pynini(links=True)`, its arcs get back their links' times and
        separate scores, and any change in their weights goes to the LM scores. Without `original`, negated
        weights become LM scores, and the lattice's results have neither times nor confidences.
        """
        if original is None:
            return cls(name=name, **transducers.parts_from_pynini(fst, words))
        return transducers.restore_links(original, fst, words).replace(name=name or original.name)

    best = paths.best
    best_words = paths.best_words
    transcript = paths.transcript
    prune = paths.prune
    posteriors = paths.posteriors
    with_posteriors = paths.with_posteriors
    log_total = paths.log_total
    info = paths.info
    determinize = determinization.determinize
    word_network = determinization.word_network
    rescore = rescoring.rescore
    nbest = hypotheses.nbest
    rescore_nbest = hypotheses.rescore_nbest
    align = alignment.align
    oracle = alignment.oracle
    mbr = decoding.mbr
    confidences = decoding.confidences
    to_acceptor = transducers.to_acceptor
    to_pynini = transducers.to_pynini
    draw = drawing.draw

    def consensus(self, *, scale: float | None = None, floor: float = decoding.FLOOR) -> ConfusionNetwork:
        """The confusion network whose likeliest words have the least expected word error.

        `scale` turns total scores into log probabilities (default: 1 / LM scale). Links with a posterior
        below `floor` are left out, which saves time; it is lowered if they hold over 2% of the mass.
        """
        return ConfusionNetwork(**vars(decoding.consensus(self, scale, floor)))

    def write(self, path: StrPath) -> None:
        """Write in the format that the name gives, as `wfst_asr.lattice.write` does."""
        table.write(self, path)

    def _repr_svg_(self) -> str | None:
        """Notebooks show the picture."""
        return None if self.cyclic else self.draw()


class ConfusionNetwork(Slots):
    """A row of slots, in each of which words compete. A slot's posteriors add up to 1.

    The arrays have an entry for each word of each slot, in order of slot and then of falling posterior.
    """

    def to_lattice(self) -> Lattice:
        """A lattice with a node between slots, and with log posteriors as its acoustic scores."""
        if not len(self):
            return Lattice.from_words((), name=self.name)
        mass = self.posterior * (self.word != 0)
        ends = np.bincount(self.slot, mass * self.end) / np.bincount(self.slot, mass)
        first = self.start[self.word != 0].min()
        return Lattice(
            name=self.name,
            words=(NULL, *self.vocabulary[1:]),
            times=np.maximum.accumulate(np.rint(np.append(first, ends))),
            source=self.slot,
            target=self.slot + 1,
            word=self.word,
            acoustic=np.log(self.posterior),
            link_fields={"p": self.posterior},
            header=None if self.confident else TOTALS_ONLY,
        )
