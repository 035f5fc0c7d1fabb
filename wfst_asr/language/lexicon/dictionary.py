"""Pronouncing dictionaries: HTK's, CMUdict's, Sphinx's and Kaldi's.

Each line is `WORD [output] probability phone...`, with the output symbol and the probability optional.
"""

import re
from collections.abc import Iterator
from itertools import chain

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import FIELD, is_plain, octal, quote, unquote
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

MAX_VARIANTS = 1000
"""The most lines that one word may have in a file."""

_VARIANT = re.compile(r"(.+)\(\d+\)")
_OUTPUT = re.compile(r"\[((?:[^\]\\]|\\.)*+)\](?!\S)")
_COMMENT = re.compile(r";;;|##|#$|#\s+(?!\[)")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_LONE_QUOTE = re.compile(r"^'\S*[^'\s](\s[^'\n]*)?$", re.MULTILINE)


def read_dictionary(*paths: StrPath) -> Lexicon:
    """The pronunciations of one or more dictionaries, in order. Trailing silence phones are kept.

    A number after the word is a probability if it has a decimal point or an exponent. A bare `1` is
    one only if every line has a number there, since X-SAMPA has phones such as `1`, `2` and `9`.
    """
    return Lexicon(chain.from_iterable(map(_read, paths)))


def _read(path: StrPath) -> Iterator[Pronunciation]:
    rows = list(_rows(path))
    if not rows:
        raise InputError("the dictionary has no entries", path)
    all_weighted = all(len(fields) > 1 and _NUMBER.fullmatch(fields[0]) for *_, fields in rows)
    counts: dict[str, int] = {}
    for number, word, output, fields in rows:
        probability = 1.0
        if fields and fields[0][0] in "0123456789.-+" and _is_probability(fields[0], all_weighted):
            probability = float(fields[0].replace(",", "."))
            if not 0 < probability <= 1:
                cause = f"the probability of {word} must be above 0 and at most 1, not {fields[0]}"
                raise InputError(cause, path, number)
            # Kaldi's lexiconp_silprob.txt has three more numbers, which must not pass for phones.
            if len(fields) > 4 and all(_is_probability(field, False) for field in fields[1:4]):
                raise InputError(
                    "silence probabilities are not read; give lexiconp.txt instead", path, number
                )
            fields = fields[1:]
        if not fields:
            raise InputError(f"the word {word} has no phones", path, number)
        if not is_plain("".join(fields)):
            fields = [unquote(field, path, number) for field in fields]
            if any(len(phone.split()) != 1 for phone in fields):
                raise InputError(f"a phone of {word} is empty or has a space in it", path, number)
        counts[word] = counts.get(word, 0) + 1
        if counts[word] > MAX_VARIANTS:
            raise InputError(f"the word {word} has more than {MAX_VARIANTS} pronunciations", path, number)
        yield Pronunciation(word, tuple(fields), probability, output)


def _is_probability(field: str, all_weighted: bool) -> bool:
    return bool(_NUMBER.fullmatch(field)) and (not field.isdigit() or (all_weighted and field == "1"))


def word_lines(path: StrPath) -> Iterator[tuple[int, str, str]]:
    """The number, the word and the rest of each line of a dictionary or word list, without comments."""
    text = files.read_text(path)
    # A file with a bare 'EM was not written for HTK, so its 'N' is a word with two apostrophes.
    apostrophes_quote = not _LONE_QUOTE.search(text)
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or (line[0] in ";#" and _COMMENT.match(line)):
            continue
        written = word = line.split(maxsplit=1)[0]
        if not is_plain(word) and (apostrophes_quote or word[0] != "'"):
            written = FIELD.findall(line)[0]
            word = unquote(written, path, number)
        if not word:
            raise InputError("the word is empty", path, number)
        if written[-1] == ")" and (variant := _VARIANT.fullmatch(word)):
            word = variant[1]
        yield number, word, line[len(written) :].lstrip()


def _rows(path: StrPath) -> Iterator[tuple[int, str, str | None, list[str]]]:
    """Each entry's line number, word, output symbol and remaining fields."""
    for number, word, rest in word_lines(path):
        output, fields = None, rest.split()
        if rest.startswith("["):
            symbol = _OUTPUT.match(rest)
            if not symbol:
                raise InputError(f"the output symbol of {word} has no closing ]", path, number)
            # Kaldi's lexicons may say a noise with a phone of the same name: `[noise] [noise]`.
            if after := rest[symbol.end() :].split():
                output, fields = unquote(symbol[1], path, number), after
            elif word[0] != "[":
                fields = []
        if "#" in fields:
            fields = fields[: fields.index("#")]
        yield number, word, output, fields


def write_dictionary(lexicon: Lexicon, path: StrPath) -> None:
    """Write HTK's format, sorted by word as HTK's tools need. It has no place for pause probabilities."""
    entries = (entry for word in sorted(lexicon) for entry in lexicon[word])
    files.write_text(path, "".join(f"{format_entry(entry)}\n" for entry in entries))


def format_entry(entry: Pronunciation) -> str:
    """A dictionary's line, quoted wherever a word or phone could be read as something else."""
    fields = [quote(entry.word, always=entry.word[0] in ";#" or entry.word[-1] == ")")]
    if entry.output is not None:
        symbol = re.sub(r"[\s\[\]\\'\"]", lambda match: octal(match[0]), entry.output)
        fields.append(f"[{symbol}]")
    if entry.probability != 1:
        fields.append(repr(float(entry.probability)))
    fields += [
        quote(phone, always=phone[0] in "#[" or bool(_NUMBER.fullmatch(phone))) for phone in entry.phones
    ]
    return " ".join(fields)


def fewest_phones(lexicon: Lexicon) -> dict[str, int]:
    """The length of each word's shortest pronunciation, not counting a final `sp`, which can be skipped."""
    return {
        word: min(len(entry.phones) - (entry.phones[-1:] == ("sp",)) for entry in entries)
        for word, entries in lexicon.items()
    }
