from .feature_files import write_features as write_features
from .feature_set import FeatureSet as FeatureSet
from .inputs import read_corpus as read_corpus, read_inputs as read_inputs
from .normalize import respell as respell
from .results import (
    read_transcripts as read_transcripts,
    read_words as read_words,
    write_results as write_results,
)
from .scoring.error_rates import Score as Score, score as score
from .scoring.files import score_files as score_files
from .scoring.significance import compare as compare, wer_interval as wer_interval
from .splicing import splice_strings as splice_strings
from .transcripts.mlf import Mlf as Mlf
from .transcripts.transcript import Segment as Segment, Transcript as Transcript, Turn as Turn
from .utterance import Utterance as Utterance, by_speaker as by_speaker, hold_out as hold_out
from .validation import validate as validate
