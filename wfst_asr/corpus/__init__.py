"""Utterances, speakers, transcripts and scoring.

Names are imported when first used, so that a command pays only for the modules that it needs.
"""

from typing import TYPE_CHECKING

from wfst_asr.base.exports import lazy_exports

if TYPE_CHECKING:
    from wfst_asr.corpus.feature_files import write_features
    from wfst_asr.corpus.feature_set import FeatureSet
    from wfst_asr.corpus.inputs import read_corpus, read_inputs
    from wfst_asr.corpus.mlf import Mlf
    from wfst_asr.corpus.normalize import respell
    from wfst_asr.corpus.results import read_transcripts, read_words, write_results
    from wfst_asr.corpus.scoring import Score, score
    from wfst_asr.corpus.significance import compare, wer_interval
    from wfst_asr.corpus.splicing import splice_strings
    from wfst_asr.corpus.transcript import Segment, Transcript
    from wfst_asr.corpus.utterance import Utterance, by_speaker, hold_out
    from wfst_asr.corpus.validation import validate

__all__ = [
    "FeatureSet",
    "Mlf",
    "Score",
    "Segment",
    "Transcript",
    "Utterance",
    "by_speaker",
    "compare",
    "hold_out",
    "read_corpus",
    "read_inputs",
    "read_transcripts",
    "read_words",
    "respell",
    "score",
    "splice_strings",
    "validate",
    "wer_interval",
    "write_features",
    "write_results",
]

_MODULES = {
    "feature_files": ["write_features"],
    "feature_set": ["FeatureSet"],
    "inputs": ["read_corpus", "read_inputs"],
    "mlf": ["Mlf"],
    "normalize": ["respell"],
    "results": ["read_transcripts", "read_words", "write_results"],
    "scoring": ["Score", "score"],
    "significance": ["compare", "wer_interval"],
    "splicing": ["splice_strings"],
    "transcript": ["Segment", "Transcript"],
    "utterance": ["Utterance", "by_speaker", "hold_out"],
    "validation": ["validate"],
}

_, __getattr__ = lazy_exports(__name__, _MODULES)
