"""Making training lattices: numerators from transcripts, and competitors from a weak LM or from files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.acoustic.scoring import Scorer, Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.graph.lexicon import PAUSE
from wfst_asr.language.acceptor import SENTENCE_END, WordAcceptor
from wfst_asr.language.estimation import train_lm
from wfst_asr.language.ngram import NgramModel
from wfst_asr.lattice import formats, paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.vocabulary import NULL, SENTENCE_MARKS
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.lattice_marking import Marker
from wfst_asr.search.lattice_trellis import Hmms
from wfst_asr.search.trellis import Trellis
from wfst_asr.statistics.competitors import training_lattice
from wfst_asr.statistics.lattice_store import LatticeMaker, LatticeStore
from wfst_asr.statistics.speech import DEFAULT_BEAM, Speech

_NUMERATOR_BEAM = 6.0
"""In units of the LM scale."""


def weak_lm(speech: Speech, *, order: int = 1) -> NgramModel:
    """An n-gram of the transcripts. It must be weak, or it would know each sentence and leave no errors."""
    sentences = [words for words in map(speech.words, speech.utterances) if words]
    vocabulary = sorted({word for words in sentences for word in words if word in speech.lexicon})
    if not vocabulary:
        raise WfstAsrError("no word of the transcripts is in the dictionary")
    return train_lm(sentences, order=order, cutoffs=(0, 2)[:order], vocabulary=vocabulary, model_unknown=True)


def make_lattices(
    speech: Speech,
    model: Model,
    folder: StrPath,
    denominators: LatticeMaker,
    *,
    numerators: LatticeMaker | None = None,
    lm: NgramModel | None = None,
) -> LatticeStore:
    """Store each utterance's training lattice: both kinds of paths, with marks where they lacked usable ones.

    Numerators come from the transcripts unless they are given. They then take their scores from `lm`,
    which must be the LM of the denominators.
    """
    marker, hmms = Marker(model, speech.lexicon), Hmms(model)
    if numerators is None:
        if lm is None:
            raise WfstAsrError("numerators need the LM that scored the denominator lattices")
        compiler = speech.compiler(model)

    def marked(lattice: Lattice, scores: Scores) -> Lattice:
        try:
            if hmms.spans(lattice)[0].last.max() == scores.frame_count:
                return lattice
        except WfstAsrError:
            pass  # It has no marks, or those of another model, or durations that don't add up.
        return marker.mark(lattice, scores)

    def make(utterance: Utterance, scores: Scores) -> Lattice:
        if numerators is None and (words := speech.words(utterance)) is None:
            raise WfstAsrError("it has no transcript")
        denominator = marked(denominators(utterance, scores), scores)
        if numerators is not None:
            return training_lattice(marked(numerators(utterance, scores), scores), denominator)
        graph = compiler.state_graph(WordAcceptor.of_sentence(words or ()))
        alignment = Alignment.of(
            graph, Trellis(graph, model, scores, beam=DEFAULT_BEAM).viterbi(), scores.frame_count
        )
        numerator = reference_lattice(alignment, model, like=denominator).rescore(lm)
        numerator = marker.mark(numerator, scores, trailing_pauses=False)
        return training_lattice(numerator.prune(_NUMERATOR_BEAM * max(numerator.scales.lm, 1)), denominator)

    return LatticeStore.make(speech, model, make, folder)


def speech_marker(speech: Speech, model: Model) -> Callable[[Lattice], Lattice]:
    """A function that marks a lattice on the utterance with its name, with the speaker's transform."""
    marker, speakers = Marker(model, speech.lexicon), {one.name: one.speaker for one in speech.utterances}

    @lru_cache(maxsize=4)
    def scorer(speaker: str | None) -> Scorer:
        return Scorer(speech.transforms[speaker].apply(model) if speaker else model)

    def mark(lattice: Lattice) -> Lattice:
        features, speaker = speech.features.load(lattice.name, model.front_end), speakers.get(lattice.name)
        return marker.mark(
            lattice, scorer(speaker if speaker in speech.transforms else None).scores(features)
        )

    return mark


def reference_lattice(alignment: Alignment, model: Model, *, like: Lattice) -> Lattice:
    """An alignment's words, each also in its other variants and stretched over a pause that follows it.

    It has the scales of the lattice `like`, and as many sentence marks, since those take the word penalty.
    """
    table, marks = alignment.table, alignment.marks
    durations = np.bincount(alignment.word_of[alignment.phone_of], alignment.durations, len(marks))
    frames = np.append(0, np.cumsum(durations)).astype(np.int64)
    # A pronunciation's second mark, if it has two, is the one that no pause follows.
    second = np.append(False, (np.diff(table.word) == 0) & (np.diff(table.variant) == 0))
    first = np.append(second[1:], False)
    low, high = (np.searchsorted(table.word, table.word[marks], side) for side in ("left", "right"))
    rows = []
    for place, paused in enumerate(np.append(marks[1:] == PAUSE, False).tolist()):
        for mark in range(low[place], high[place]):
            if not (second[mark] if paused else first[mark]):
                rows.append((place, place + 1, mark))
            elif paused:
                rows.append((place, place + 2, mark))
    source, target, mark = np.array(rows).T
    used, word = np.unique(np.append(0, table.word[mark]), return_inverse=True)
    sentence_marks = _sentence_marks(like)
    ends = np.arange(max(sentence_marks, 1)) + len(marks)
    none, closing = np.zeros(len(ends), int), SENTENCE_END if sentence_marks else NULL
    return Lattice(
        words=[NULL, *(table.words[number] for number in used[1:].tolist()), closing],
        times=np.append(frames, none + frames[-1]) * model.front_end.frame_ticks,
        source=np.append(source, ends),
        target=np.append(target, ends + 1),
        word=np.append(word[1:], none + len(used)),
        pronunciation=np.append(table.score[mark], none),
        variant=np.append(table.variant[mark], none),
        scales=like.scales,
        outputs=table.outputs,
    )


@dataclass(frozen=True)
class LatticeFiles:
    """Gives each utterance the lattice with its name, from files, folders or archives."""

    loaders: dict[str, Sequence[Callable[[], Lattice]]]
    change: Callable[[Lattice], Lattice] | None = None

    @classmethod
    def of(
        cls, paths: Iterable[StrPath], change: Callable[[Lattice], Lattice] | None = None
    ) -> "LatticeFiles":
        """`change` is applied to each lattice as it is loaded."""
        loaders: dict[str, list[Callable[[], Lattice]]] = {}
        for source in formats.find(paths):
            loaders.setdefault(source.name, []).append(source.load)
        if len(loaders) == 1:
            next(iter(loaders.values()))[0]()  # A path that can't be opened gives its own error.
        return cls(dict(loaders), change)

    def __call__(self, utterance: Utterance, scores: Scores) -> Lattice:
        found = self.loaders.get(utterance.name, ())
        if len(found) != 1:
            raise WfstAsrError(f"{len(found)} lattices have its name" if found else "it has no lattice")
        return self.change(found[0]()) if self.change else found[0]()


def _sentence_marks(lattice: Lattice) -> int:
    words = lattice.word[paths.best_links(lattice)].tolist()
    return sum(lattice.words[word].upper() in SENTENCE_MARKS for word in words)
