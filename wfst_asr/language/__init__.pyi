from .acceptor import WordAcceptor as WordAcceptor
from .causal import CausalLm as CausalLm
from .g2p.model import G2p as G2p, letter_lexicon as letter_lexicon
from .grammar.files import read_grammar as read_grammar, write_grammar as write_grammar
from .grammar.grammar import Grammar as Grammar
from .grammar.slots import fill_slots as fill_slots
from .lexicon.coverage import Coverage as Coverage, check_coverage as check_coverage
from .lexicon.dictionary import read_dictionary as read_dictionary, write_dictionary as write_dictionary
from .lexicon.lexicon import Lexicon as Lexicon, Pronunciation as Pronunciation
from .lexicon.word_lists import read_vocabulary as read_vocabulary
from .ngram.arpa import (
    read_arpa as read_arpa,
    read_lm as read_lm,
    write_arpa as write_arpa,
    write_lm as write_lm,
)
from .ngram.estimation import Perplexity as Perplexity, perplexity as perplexity, train_lm as train_lm
from .ngram.mixing import add_words as add_words, mix_lms as mix_lms, tune_weights as tune_weights
from .ngram.model import NgramModel as NgramModel
from .ngram.normalization import history_sums as history_sums
from .ngram.pruning import prune_lm as prune_lm
from .written.digits import with_digits as with_digits
from .written.verbalizer import Reading as Reading, Verbalizer as Verbalizer
