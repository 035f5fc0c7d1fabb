"""Utterances, speakers, transcripts and scoring.

Names are imported when first used, so that a command pays only for the modules that it needs.
"""

from wfst_asr.base.exports import lazy_exports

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

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
