"""Cutting a long recording and its transcript into stretches that can be aligned one by one.

The recording is decoded with a bigram of its transcript. A run of words that matches the transcript is an
anchor, as Moreno and others (1998) call it, and both are cut in the middle of it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
from rapidfuzz.distance import Indel

from wfst_asr.acoustic.model import Defaults
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import UNTRANSCRIBED
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, WordAcceptor
from wfst_asr.recognizer.alignment.recording import WildcardRecording
from wfst_asr.recognizer.alignment.word_search import Heard, best_words
from wfst_asr.search.beam.decoder import Decoder

_ANCHOR_WORDS = 3
"""The matching words that a cut needs on each side."""
_STRETCH_SECONDS, _PAUSE_SECONDS = 10.0, 0.1
"""A cut goes in the first pause after this long, or after twice as long between any two words."""
_LM_WEIGHT, _BACK_OFF_COST = 0.7, 3.0


def find_cuts(
    recording: WildcardRecording, words: Sequence[str], compiler: Compiler, defaults: Defaults
) -> list[tuple[int, int]]:
    """Frames at which it is sure how many words have been said, each with that number."""
    hmms, beams = compiler.model, replace(defaults.beams, look_ahead=0.0)
    graph = compiler.graph(_bigram([*words, UNTRANSCRIBED]))
    decoder = Decoder(graph, hmms, Scales(lm=_LM_WEIGHT * defaults.unit))

    def decode(span: tuple[int, int]) -> list[Heard]:
        return best_words(decoder, beams, recording.blocks(*span, floored=True), span[0])

    heard = list(chain(*parallel_map(decode, list(pairwise(recording.starts)), progress="finding the words")))
    cuts = [(0, 0)]
    for run in Indel.opcodes([each.word for each in heard], list(words)):
        if run.tag != "equal":
            continue
        for place in range(run.src_start + _ANCHOR_WORDS, run.src_end - _ANCHOR_WORDS + 1):
            start, pause = heard[place].start, heard[place].start - heard[place - 1].end
            wait = _STRETCH_SECONDS * (1 if pause >= hmms.frames_in(_PAUSE_SECONDS) else 2)
            if start - cuts[-1][0] > hmms.frames_in(wait):
                cuts.append((start - pause // 2, run.dest_start + place - run.src_start))
    return cuts[1:]


def _bigram(words: Sequence[str]) -> WordAcceptor:
    """State 0 has no history, and each other state has the word whose label is its number."""
    sentence = WordAcceptor.of_sentence(words)
    labels = sentence.fst.ilabel.tolist()
    counts = Counter(labels)
    arcs = [(0, word, word, np.log(len(labels) / count)) for word, count in counts.items()]
    arcs += [(word, 0, BACK_OFF, _BACK_OFF_COST) for word in counts]
    arcs += [(a, b, b, np.log(counts[a] / count)) for (a, b), count in Counter(pairwise(labels)).items()]
    source, target, label, weight = map(np.array, zip(*arcs, strict=True))
    final = np.zeros(len(RESERVED) + len(counts))
    return WordAcceptor(ArrayFst.from_arcs(0, final, source, target, label, weight=weight), sentence.words)
