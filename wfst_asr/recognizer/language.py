"""The language side of a recognizer: an n-gram model or a grammar."""

import logging
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Annotated

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree
from wfst_asr.base.stored import Codec
from wfst_asr.corpus.normalize import normalize
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.coverage import check_coverage
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.pruning import likeliest_bigrams
from wfst_asr.recognizer.vocabulary import pronounce

log = logging.getLogger(__name__)

Language = NgramModel | Grammar

MAX_COMPILED_NGRAMS = 2_000_000
"""By default, a larger LM is not compiled into the graph, but is applied during the search."""
GRAPH_BIGRAMS = 300_000
"""The graph then has so many of its bigrams. More take longer to compile, and guide the search better."""

_SHOWN = 20


def read_language(
    *,
    lm: StrPath | None = None,
    grammar: StrPath | None = None,
    rule: str | None = None,
    slots: Mapping[str, StrPath] | None = None,
    symbols: StrPath | None = None,
    words: Collection[str] = (),
) -> Language:
    """Read an n-gram model or a grammar, and fill its slots from these files. `words` are added to an LM."""
    from wfst_asr.language.grammar import files as grammar_files
    from wfst_asr.language.grammar.slots import fill_slots
    from wfst_asr.language.ngram import arpa

    if grammar is not None and lm is None:
        if words:
            raise WfstAsrError("words can be added to an LM only; write them into the grammar or a slot")
        return grammar_files.read_grammar(grammar, rule=rule, symbols=symbols, slots=slots or {})
    if lm is None or grammar is not None:
        raise WfstAsrError("give either an LM or a grammar")
    if rule or symbols:
        raise WfstAsrError("a rule and a symbol table are for grammars, not for an LM")
    ngram = arpa.read_lm(lm)
    if words:
        from wfst_asr.language.ngram.mixing import add_words

        ngram = add_words(ngram, words)
    if not slots:
        return ngram
    return fill_slots(
        ngram.to_acceptor(), {name: grammar_files.read_grammar(path) for name, path in slots.items()}
    )


def words_of(language: Language) -> Sequence[str]:
    """The words that need pronunciations, and perhaps sentence boundaries."""
    return language.acceptor.used_words() if isinstance(language, Grammar) else language.words


def usable(language: Language, lexicon: Lexicon, model: HmmSet) -> Lexicon:
    """The entries of the language's words, after checking that the model can speak them.

    A grammar must be covered in full, but for the entries of its slots. An n-gram may lose some words, but
    not most. What is lost is logged.
    """
    if isinstance(language, Grammar):
        return _usable_in_grammar(language, lexicon, model)
    phones = model.context.phones
    special = (SENTENCE_START, SENTENCE_END, *(() if UNKNOWN in lexicon else (UNKNOWN,)))
    words = [word for word in language.words if word not in special]
    kept = _entries(words, lexicon)
    if coverage := check_coverage(words, kept, phones, similar=lexicon):
        known = set(phones)
        kept = Lexicon(entry for entry in kept.pronunciations() if known.issuperset(entry.phones))
        misspelled = sum(bool(gap.near) for gap in coverage.missing_words) + len(coverage.unusable_words)
        if len(kept) <= misspelled:
            raise WfstAsrError(f"the LM, the dictionary and the model don't fit together\n{coverage}")
        log.warning("these are left out of the graph:\n%s", coverage)
    return kept


def _usable_in_grammar(grammar: Grammar, lexicon: Lexicon, model: HmmSet) -> Lexicon:
    grammar.require_filled()
    words, pause = grammar.acceptor.used_words(), model.context.silence.phone
    kept = _entries(words, lexicon, pause)
    if pause and (signs := [word for word in words if word not in kept and not normalize(word)]):
        kept |= Lexicon(
            Pronunciation(sign, (pause,), output="") for sign in signs
        )  # The dash of "Ann - work".
    if missing := {word for word in words if word not in kept}:
        from wfst_asr.language.grammar.slots import entries_with

        lost = entries_with(grammar, missing)
        words = [word for word in words if word not in lost]
        if lost:
            lines = [
                f"  {entry} (no pronunciation for {word})" for word, entry in islice(lost.items(), _SHOWN)
            ]
            lines += [f"  and those with {len(lost) - _SHOWN} more words"] * (len(lost) > _SHOWN)
            log.warning("these entries of slots are left out:\n%s", "\n".join(lines))
    check_coverage(words, kept, model.context.phones, similar=lexicon).require_complete()
    return kept


def _entries(words: Sequence[str], lexicon: Lexicon, pause: str | None = None) -> Lexicon:
    """The words' own entries, and for the others what `pronounce` can make from the lexicon."""
    own = lexicon.subset(words)
    others = pronounce([word for word in words if word not in own], lexicon, pause=pause)
    return own | others if others else own


def graph_lm_for(language: Language, on_the_fly: bool | None) -> NgramModel | None:
    """The small LM to compile in the place of this language, or None if it is to be compiled itself."""
    if not isinstance(language, NgramModel):
        if on_the_fly:
            raise WfstAsrError("only an n-gram LM without slots can be applied on the fly")
        return None
    if on_the_fly is None:
        on_the_fly = sum(language.sizes) > MAX_COMPILED_NGRAMS
    return likeliest_bigrams(language, GRAPH_BIGRAMS) if on_the_fly else None


def backs_off_often(language: Language) -> bool:
    """Whether backing off beats many of an LM's own n-grams, as in Katz's models but no interpolated one."""
    if not isinstance(language, NgramModel) or language.order < 2:
        return False
    tables, first, last = language.tables, language.levels[2].start, language.levels[-1].stop
    ngrams = np.arange(first, last, (last - first) // 1000 + 1)
    histories = language.parents()[ngrams]
    shorter, _ = language.advance(tables.suffix[histories], tables.word[ngrams])
    return bool(
        (tables.back_off[histories] + shorter > tables.score[ngrams] + 0.01).sum() > 0.01 * len(ngrams)
    )


def _to_tree(language: Language) -> Tree:
    return {"grammar" if isinstance(language, Grammar) else "ngram": language.to_tree()}


def _from_tree(tree: Tree) -> Language:
    return Grammar.from_tree(tree["grammar"]) if "grammar" in tree else NgramModel.from_tree(tree["ngram"])


StoredLanguage = Annotated[Language, Codec(_to_tree, _from_tree)]
