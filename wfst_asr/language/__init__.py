"""Lexicons, n-grams and grammars."""

from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.language.arpa import read_arpa, read_lm, write_arpa, write_lm
from wfst_asr.language.coverage import Coverage, check_coverage
from wfst_asr.language.dictionary import read_dictionary, write_dictionary
from wfst_asr.language.estimation import Perplexity, perplexity, train_lm
from wfst_asr.language.g2p import G2p, letter_lexicon
from wfst_asr.language.grammar import Grammar
from wfst_asr.language.grammar_files import read_grammar, write_grammar
from wfst_asr.language.lexicon import Lexicon, Pronunciation
from wfst_asr.language.mixing import add_words, mix_lms, tune_weights
from wfst_asr.language.ngram import NgramModel
from wfst_asr.language.normalization import history_sums
from wfst_asr.language.pruning import prune_lm
from wfst_asr.language.slots import fill_slots
from wfst_asr.language.text import read_vocabulary

__all__ = [
    "Coverage",
    "G2p",
    "Grammar",
    "Lexicon",
    "NgramModel",
    "Perplexity",
    "Pronunciation",
    "WordAcceptor",
    "add_words",
    "check_coverage",
    "fill_slots",
    "history_sums",
    "letter_lexicon",
    "mix_lms",
    "perplexity",
    "prune_lm",
    "read_arpa",
    "read_dictionary",
    "read_grammar",
    "read_lm",
    "read_vocabulary",
    "train_lm",
    "tune_weights",
    "write_arpa",
    "write_dictionary",
    "write_grammar",
    "write_lm",
]
