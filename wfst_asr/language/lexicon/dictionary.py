"""Pronouncing dictionaries: HTK's, CMUdict's, Sphinx's, Kaldi's and the Montreal Forced Aligner's (MFA).

Each line is `WORD [output] probability phone...`, with the output symbol and the probability optional.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind, kind_of
from wfst_asr.base.text.htk_strings import FIELD, is_plain, octal, quote, unquote
from wfst_asr.corpus.normalize import nfc
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

MAX_VARIANTS = 1000
"""The most lines that one word may have in a file."""

_MOST_TITLE_LINES = 3
_VARIANT = re.compile(r"(.+)\(\d+\)")
_OUTPUT = re.compile(r"\[((?:[^\]\\]|\\.)*+)\](?!\S)")
_COMMENT = re.compile(r";;;|##|#$|#\s+(?!\[)")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_LONE_QUOTE = re.compile(r"^'\S*[^'\s](\s[^'\n]*)?$", re.MULTILINE)
_SPACED_HEADWORD = re.compile(r"([^ \t]++(?: ++[^ \t\[][^ \t]*+)++) *+\t++(?:[\d.]++\t++)*+[^\t#][^\t]*")
_OTHER_FORMATS = {
    r"\S+\s+\d+": "a symbol table or a list of word counts, not a pronouncing dictionary",
    r"[^\t,;]+[,;]\S.*": "a table with commas or semicolons; put a tab between each word and its phones",
    r"[^/]+\s/.+/": "a list of transcriptions between slashes; write the phones with spaces between them",
    r"\(.*\)": "a Festival lexicon; write each word and its phones on a line, without brackets",
}
"""Patterns that every line of a file matches, and what the file then seems to be."""


class WordLine(NamedTuple):
    """A line of a dictionary or word list."""

    number: int
    word: str
    rest: str


def read_dictionary(*paths: StrPath) -> Lexicon:
    """The pronunciations of one or more dictionaries, in order. Trailing silence phones are kept.

    A number after the word is a probability if it has a decimal point or an exponent. A bare `1` is
    one only if the rest of the file or line shows that, since X-SAMPA has phones such as `1`, `2` and `9`.
    """
    return Lexicon(chain.from_iterable(map(_read, paths)))


def _read(path: StrPath) -> Iterator[Pronunciation]:
    text = files.read_text(path)
    lines = word_lines(text, path)
    _check_format(text, lines, path)
    rows = [(line, *_output_and_fields(line, path)) for line in lines]
    all_weighted = all(len(fields) > 1 and _NUMBER.fullmatch(fields[0]) for *_, fields in rows)
    counts = Counter[str]()
    for (number, word, rest), output, fields in rows:
        probability, pause = 1.0, None
        if fields and fields[0][0] in "0123456789.-+":
            has_own_column = rest.count("\t") == 1 and rest.startswith("1\t") and len(fields) > 2
            numbers = _leading_numbers(fields, one_is_number=all_weighted or has_own_column)
            if numbers and not 0 < (probability := numbers[0]) <= 1:
                cause = f"the probability of {word} must be above 0 and at most 1, not {fields[0]}"
                raise InputError(cause, path, number)
            # MFA writes 0 where it has no estimate of how often a pause follows.
            pause = numbers[1] if len(numbers) > 1 and 0 < numbers[1] < 1 else None
            fields = fields[len(numbers) :]
        if not fields:
            raise InputError(f"the word {word} has no phones", path, number)
        if not is_plain("".join(fields)):
            fields = [unquote(field, path, number) for field in fields]
            if any(len(phone.split()) != 1 for phone in fields):
                raise InputError(f"a phone of {word} is empty or has a space in it", path, number)
        counts[word] += 1
        if counts[word] > MAX_VARIANTS:
            raise InputError(f"the word {word} has more than {MAX_VARIANTS} pronunciations", path, number)
        yield Pronunciation(word, tuple(fields), probability, output, pause)


def _check_format(text: str, lines: list[WordLine], path: StrPath) -> None:
    """Raise `InputError` if the file has no entries, or seems to be something other than a dictionary."""
    if not lines:
        raise InputError("the dictionary has no entries", path)
    # Words such as R2-D2 look like the names of utterances, but phones are shorter than a transcript's words.
    if kind_of(text) != "named" or any(len(field) > 3 for line in lines for field in line.rest.split()):
        check_kind(path, "a pronouncing dictionary", "dictionary", text=text)
    for pattern, description in _OTHER_FORMATS.items():
        if all(re.fullmatch(pattern, f"{word} {rest}".strip()) for _, word, rest in lines):
            raise InputError(f"this seems to be {description}", path)
    columns = [
        re.fullmatch(r"[^\t]+\t([^\t]*[^\t\d\]])\t[^\t#]+", row) for row in text.split("\n", 100)[:100] if row
    ]
    if all(columns) and any(" " in match[1].strip() for match in columns if match):
        raise InputError(
            "this table has a column after the phones; keep only the words and their phones", path
        )
    first, others = lines[0], lines[_MOST_TITLE_LINES:] or lines[1:][-1:]
    may_be_title = first.word.istitle() or first.word.lower() in ("word", "words")
    if (
        may_be_title
        and others
        and _has_words_for_phones(first)
        and not any(map(_has_words_for_phones, others))
    ):
        raise InputError("this seems to be a title or a header; put `# ` before it", path, first.number)


def _has_words_for_phones(line: WordLine) -> bool:
    return any(
        len(field) > 3 and field.isalpha() and field.lower() != line.word.lower()
        for field in line.rest.split()
    )


def _leading_numbers(fields: list[str], *, one_is_number: bool) -> list[float]:
    """The numbers before a pronunciation's phones.

    The first is its probability. MFA and Kaldi's lexiconp_silprob.txt add the probability that a pause
    follows the word, and two corrections for what precedes it.
    """
    numbers = list(takewhile(lambda field: field in ("0", "1") or _is_decimal(field), fields[:4]))
    if len(numbers) < 4 or not (one_is_number or any(map(_is_decimal, numbers))):
        decimals = list(takewhile(_is_decimal, numbers[1:]))
        is_number = _is_decimal(fields[0]) or (fields[0] == "1" and (one_is_number or decimals))
        numbers = [fields[0], *decimals] if is_number else []
    return [float(number.replace(",", ".")) for number in numbers]


def _is_decimal(field: str) -> bool:
    return not field.isdigit() and bool(_NUMBER.fullmatch(field))


def word_lines(text: str, path: StrPath) -> list[WordLine]:
    """The lines of a dictionary or word list, without comments. Words are put in Unicode NFC.

    If most lines have a tab, a word runs up to the tab and may hold spaces.
    """
    numbered = enumerate(map(str.strip, text.split("\n")), 1)
    lines = [(number, line) for number, line in numbered if line and not _COMMENT.match(line)]
    has_columns = 2 * sum("\t" in line for _, line in lines) >= len(lines)
    spaces_end_words = not re.search(r"^\S+\t", text, re.MULTILINE)
    # A file with a bare 'EM was not written for HTK, so its 'N' is a word with two apostrophes.
    apostrophes_quote = not _LONE_QUOTE.search(text)
    found = []
    for number, line in lines:
        written = word = line.split(maxsplit=1)[0]
        if not is_plain(word) and (apostrophes_quote or word[0] != "'"):
            written = FIELD.findall(line)[0]
            word = unquote(written, path, number)
        if has_columns and written == word and (spaced := _SPACED_HEADWORD.fullmatch(line)):
            parts = spaced[1].split()
            is_weighted = _is_decimal(parts[-1]) or (parts[1:] == ["1"] and spaces_end_words)
            if not is_weighted:  # Otherwise it is `WORD probability`, and then the tab.
                written, word = spaced[1], " ".join(parts)
        if not word:
            raise InputError("the word is empty", path, number)
        if written[-1] == ")" and (variant := _VARIANT.fullmatch(word)):
            word = variant[1]
        found.append(WordLine(number, nfc(word), line[len(written) :].lstrip()))
    return found


def _output_and_fields(line: WordLine, path: StrPath) -> tuple[str | None, list[str]]:
    """An entry's output symbol, and the fields after it."""
    number, word, rest = line
    if rest.startswith('"') and re.fullmatch(r'"[^"]+ [^"]+"', rest):  # A spreadsheet has quoted the phones.
        rest = rest[1:-1]
    output, fields = None, rest.split()
    if rest.startswith("["):
        symbol = _OUTPUT.match(rest)
        if not symbol:
            raise InputError(f"the output symbol of {word} has no closing ]", path, number)
        # Kaldi's lexicons may say a noise with a phone of the same name: `[noise] [noise]`.
        if after := rest[symbol.end() :].split():
            output, fields = nfc(unquote(symbol[1], path, number)), after
        elif word[0] != "[":
            fields = []
    return output, fields[: fields.index("#")] if "#" in fields else fields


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
