"""Making training lattices: numerators from transcripts, joined with their competitors."""

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.graph.lexicon import PAUSE
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.language.ngram.estimation import train_lm
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.vocabulary import NULL, SENTENCE_BOUNDARIES
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.lattice.forward_backward import Hmms
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.search.trellis.trellis import Trellis
from wfst_asr.statistics.competitors import training_lattice
from wfst_asr.statistics.lattice_store import LatticeMaker, LatticeStore
from wfst_asr.statistics.options import DEFAULT_BEAM
from wfst_asr.statistics.speech import Speech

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
        if numerators is None:
            graph = compiler.state_graph(WordAcceptor.of_sentence(words or ()))
            path = Trellis(graph, model, scores, beam=DEFAULT_BEAM).viterbi()
            numerator = reference_lattice(Alignment.of(graph, path, scores.frame_count), model)
            numerator = numerator.rescale(**vars(denominator.scales)).rescore(lm)
            numerator = marker.mark(numerator, scores, trailing_pauses=False)
            numerator = numerator.prune(_NUMERATOR_BEAM * max(numerator.scales.lm, 1))
        else:
            numerator = marked(numerators(utterance, scores), scores)
        # Sentence marks take the word penalty, and the two may not have as many.
        scales, lacking = denominator.scales, _sentence_marks(denominator) - _sentence_marks(numerator)
        if owed := scales.lm and lacking * scales.word_penalty / scales.lm:
            numerator = numerator.replace(lm=numerator.lm + owed * (numerator.source == 0))
        return training_lattice(numerator, denominator)

    return LatticeStore.make(speech, model, make, folder)


def reference_lattice(alignment: Alignment, model: Model) -> Lattice:
    """An alignment's words, each also in its other variants, and stretched over a pause that follows it."""
    table, marks = alignment.table, alignment.word_ends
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
    return Lattice(
        words=[NULL, *(table.words[number] for number in used[1:].tolist())],
        times=frames * model.front_end.frame_ticks,
        source=source,
        target=target,
        word=word[1:],
        pronunciation=table.score[mark],
        variant=table.variant[mark],
        outputs=table.outputs,
    )


def _sentence_marks(lattice: Lattice) -> int:
    words = lattice.word[paths.best_links(lattice)].tolist()
    return sum(lattice.words[word].upper() in SENTENCE_BOUNDARIES for word in words)
