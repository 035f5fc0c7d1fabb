"""Reading a grammar in any of its notations, and writing one for other tools."""

import re
from collections.abc import Callable, Mapping

from wfst_asr.base import files, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.fst import files as fst_files
from wfst_asr.language.acceptor import EPSILON, RESERVED
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.grammar.hparse import hparse_network
from wfst_asr.language.grammar.jsgf import decode_jsgf, jsgf_network
from wfst_asr.language.grammar.network import GrammarNetwork, phrase_network
from wfst_asr.language.grammar.openfst import fst_network
from wfst_asr.language.grammar.slots import fill_slots
from wfst_asr.language.lexicon.word_lists import json_phrases

MAX_TEXT_BYTES = 64 << 20
"""The most that a grammar in a text notation may hold."""

# Tried in order, at the start of each line.
_SIGNS = {
    "jsgf": r"(?i:#JSGF\b|grammar[ \t]+[^\s;]++[ \t]*;|(public[ \t]*)?<[^\s<>]++>\s*+=)",
    "slf": r"(VERSION|SUBLAT|N|NODES|I|J)=\S",
    "hparse": r"\$[^\s=]++\s*+=",
    "arpa": r"\\data\\",
    "xml": r"<(\?xml|grammar)\s",
}
_REFUSED = {
    "arpa": "this is an n-gram, not a grammar; give it with --lm",
    "xml": "grammars in XML (SRGS) are not read; write JSGF",
}
_SUFFIXES = {
    "jsgf": (".jsgf", ".jsg"),
    "slf": (".slf", ".lat", ".wdnet"),
    "att": (".att", ".fst", ".fsa", ".fst.txt"),
}
_COMMENT = re.compile(r"#+(\s|$)")
_WEIGHTED_PHRASE = re.compile(r".*[^\s\d]([\t,;]-?[\d.]+|\s+0\.\d+)")
_ATT_ARC = re.compile(r"\d+\s+\d+(\s+\S+){1,3}")
_ATT_FINAL = re.compile(r"\d+(\s+\S+)?")
_RULE_READERS: dict[str, Callable[..., GrammarNetwork]] = {"jsgf": jsgf_network, "hparse": hparse_network}


def read_grammar(
    path: StrPath,
    *,
    rule: str | None = None,
    symbols: StrPath | None = None,
    slots: Mapping[str, StrPath] | None = None,
) -> Grammar:
    """Compile JSGF, HParse notation, an SLF network, a list of phrases or an OpenFst acceptor.

    The notation is told from the content and the extension; a stored grammar is opened as it is.
    `rule` picks a JSGF rule or an HParse variable, and `symbols` is the table of an FST without one.
    `slots` names a file for each class token to fill. An undefined rule becomes such a token; call
    `Grammar.require_filled` once no more slots are to come.
    """
    try:
        if storage.kind_of(path):
            _check_options("stored", rule, symbols)
            grammar = Grammar.load(path)
        else:
            grammar = Grammar.from_network(_read_network(path, rule, symbols))
        if slots:
            return fill_slots(grammar, {name: read_grammar(file) for name, file in slots.items()})
        return grammar
    except InputError as error:
        raise (error if error.path else InputError(error.cause, path, error.line)) from None
    except WfstAsrError as error:
        raise InputError(str(error), path) from None


def write_grammar(grammar: Grammar, path: StrPath) -> None:
    """Write G as an OpenFst file (.fst) or AT&T text (.att, .txt); else store the whole grammar."""
    suffix = files.plain_name(path).suffix.lower()
    if suffix == ".fst":
        files.write_bytes(path, grammar.to_pynini().write_to_string())
    elif suffix in (".att", ".txt"):
        files.write_text(path, fst_files.format_text(grammar.acceptor.fst, grammar.acceptor.words))
    elif suffix in (".gram", *_SUFFIXES["jsgf"], *_SUFFIXES["slf"]):
        raise InputError(f"a grammar can't be written as {suffix}; use .grammar, .fst or .att", path)
    else:
        grammar.save(path)


def _read_network(path: StrPath, rule: str | None, symbols: StrPath | None) -> GrammarNetwork:
    data = files.read_bytes(path)
    table = fst_files.read_symbols(symbols) if symbols else None
    if data.startswith(fst_files.MAGIC):
        _check_options("binary", rule, symbols)
        fst, own_table = fst_files.parse_binary(data, path)
        return fst_network(fst, table or own_table)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"the grammar holds more than {MAX_TEXT_BYTES >> 20} MB of text")
    text = re.sub(r"\r\n?", "\n", decode_jsgf(data, path))
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save the file as UTF-8")
    lines = [line for line in map(str.strip, text.split("\n")) if line and not _COMMENT.match(line)]
    notation = _notation(text, lines, files.plain_name(path).name.lower())
    _check_options(notation, rule, symbols)
    if notation in _RULE_READERS:
        return _RULE_READERS[notation](text, path, rule=rule)
    if notation == "slf":
        from wfst_asr.language.grammar.word_network import slf_network  # Its scanner needs numba.

        return slf_network(text, path)
    if notation == "att":
        return fst_network(*fst_files.parse_text(text, path, table))
    if notation in _REFUSED:
        raise InputError(_REFUSED[notation])
    return phrase_network(_phrases(text, lines, path))


def _phrases(text: str, lines: list[str], path: StrPath) -> list[str]:
    """The phrases of a list, after making sure that the file is one."""
    if check_kind(path, "a grammar or a list of phrases", "json", text=text) == "json":
        lines = json_phrases(text, path)
    if not lines:
        raise InputError("the file holds no phrases")
    if any(line.startswith(('["', "```")) for line in lines):
        raise InputError("this seems to be JSON or a grammar with other text around it; remove that text")
    if any("|" in line for line in lines):
        raise InputError("a list of phrases has one to a line; for alternatives with |, write JSGF")
    if lines[0].split() == [RESERVED[EPSILON], "0"]:
        raise InputError("this seems to be a symbol table, not a grammar or a list of phrases")
    if all(map(_WEIGHTED_PHRASE.fullmatch, lines)):
        raise InputError("this seems to be a table of phrases and numbers; to give weights, write JSGF")
    return lines


def _notation(text: str, lines: list[str], name: str) -> str:
    for notation, suffixes in _SUFFIXES.items():
        if name.endswith(suffixes):
            return notation
    for notation, sign in _SIGNS.items():
        if re.search(rf"^[ \t]*+{sign}", text, re.MULTILINE):
            return notation
    if lines and lines[0].startswith(("(", "/*")):
        return "hparse"
    if all(_ATT_ARC.fullmatch(line) or _ATT_FINAL.fullmatch(line) for line in lines):
        arcs = [line.split() for line in lines if _ATT_ARC.fullmatch(line)]
        # A list of digit strings looks much the same, but has no tabs.
        if 0 < len(arcs) < len(lines) and ("\t" in text or not all(arc[2].isdecimal() for arc in arcs)):
            return "att"
    return "phrases"


def _check_options(notation: str, rule: str | None, symbols: StrPath | None) -> None:
    if rule is not None and notation not in _RULE_READERS:
        raise InputError("a rule can be chosen only in JSGF or HParse notation")
    if symbols is not None and notation not in ("binary", "att"):
        raise InputError("a symbol table goes only with an OpenFst file; name AT&T text .att")
