"""ARPA files, as SRILM, KenLM, IRSTLM, HTK and the CMU toolkits write them."""

import logging
import re
from pathlib import Path

import numpy as np

from wfst_asr.base import files, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.htk_strings import unquote
from wfst_asr.base.text.token_table import TokenTable, line_blocks
from wfst_asr.corpus.normalize import nfc
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.ngram import arpa_lines
from wfst_asr.language.ngram.model import NEVER, NgramModel
from wfst_asr.language.ngram.rows import Rows, model_of
from wfst_asr.language.options import MAX_ORDER

log = logging.getLogger(__name__)

OTHER_NAMES = {
    SENTENCE_START: ("<S>", "!ENTER", "!SENT_START", "SENT_START", "SENT-START"),
    SENTENCE_END: ("</S>", "!EXIT", "!SENT_END", "SENT_END", "SENT-END"),
    UNKNOWN: ("<UNK>", "!!UNK"),
}
"""Other tools' names for `<s>`, `</s>` and `<unk>`, in upper case."""

# The prose above the header may quote `\data\` too, but not with counts after it.
_HEADER = re.compile(rb"(?im)^[ \t]*\\data\\\s+((?:ngram\s+\d{1,9}\s*=\s*\d{1,18}\s+)+)")
_ESCAPED = re.compile(r"""^\\['"]|\\[23][0-7][0-7]""")
_FAULTS = {
    arpa_lines.BAD_SCORE: "a {n}-gram must start with its log probability",
    arpa_lines.POSITIVE_SCORE: "a log probability can't be above 0",
    arpa_lines.FEW_WORDS: "this {n}-gram has too few words",
    arpa_lines.NEW_WORD: "a word of this {n}-gram is not among the 1-grams",
    arpa_lines.BAD_BACK_OFF: "only a back-off weight may follow the words of a {n}-gram",
}


def read_lm(path: StrPath) -> NgramModel:
    """Open an ARPA file, plain or compressed, or a binary LM."""
    return NgramModel.load(path) if storage.kind_of(path) else read_arpa(path)


def write_lm(model: NgramModel, path: StrPath) -> None:
    """Write a binary LM (.bin), G with its symbols as an OpenFst file (.fst), or else an ARPA file."""
    suffix = files.plain_name(path).suffix.lower()
    if suffix == ".bin":
        if files.plain_name(path) != Path(path):
            raise WfstAsrError(f"{path}: a binary LM can't be compressed; name it .bin or .arpa.gz")
        model.save(path)
    elif suffix == ".fst":
        files.write_bytes(path, model.to_acceptor().to_pynini().write_to_string())
    else:
        write_arpa(model, path)


def read_arpa(path: StrPath) -> NgramModel:
    """Read an ARPA file, plain or compressed.

    Sentence boundaries and the unknown word get our names (see `OTHER_NAMES`), and n-grams that span
    sentences are dropped. N-grams may come in any order, and lack their prefixes or suffixes.
    """
    reader = _Reader(path)
    orders = [reader.section(length, size) for length, size in enumerate(reader.header(), 1)]
    if reader.next_line() != "\\end\\":
        raise reader.fault("expected \\end\\ after the last n-gram that the header counts")
    words = _words(reader.table.tokens(), path)
    if len(words) < len(orders[0].words):
        twice = words[np.bincount(orders[0].words[:, 0]).argmax()]
        log.warning("%s: %s stands twice among the 1-grams; the first counts", path, twice)
    for special, score in ((SENTENCE_START, NEVER), (SENTENCE_END, 0.0)):
        if special not in words:
            log.warning("%s has no %s; it is added", path, special)
            row = Rows(
                np.array([[len(words)]], np.int32), np.full(1, score, np.float32), np.zeros(1, np.float32)
            )
            orders[0] = Rows.joined([orders[0], row])
            words.append(special)
    start, end = words.index(SENTENCE_START), words.index(SENTENCE_END)
    orders[0].score[orders[0].words[:, 0] == start] = NEVER  # Whatever a file says, it is never predicted.
    for index in range(len(orders)):
        orders[index] = _within_sentences(orders[index], start, end)
    return model_of(words, orders)


def write_arpa(model: NgramModel, path: StrPath) -> None:
    """Write an ARPA file, sorted, with six decimals; compressed if its name says so."""
    spelled = [f"{word} ".encode() for word in model.words]
    for word in spelled:
        if not re.fullmatch(rb"[^\0- ]+ ", word):
            raise WfstAsrError(f"an ARPA file can't hold the word {word[:-1].decode()!r}; write a .bin file")
    text, starts = np.frombuffer(b"".join(spelled), np.uint8), np.cumsum([0, *map(len, spelled)])
    line_bytes = 2 * arpa_lines.NUMBER_BYTES + model.order * max(map(len, spelled))
    batch = 1 + (1 << 23) // line_bytes
    out = np.empty(batch * line_bytes, np.uint8)
    with files.atomic_write(path) as stream:
        counts = "".join(f"ngram {length}={size}\n" for length, size in enumerate(model.sizes, 1))
        stream.write(f"\\data\\\n{counts}".encode())
        for length, level in enumerate(model.levels[1:], 1):
            stream.write(f"\n\\{length}-grams:\n".encode())
            nodes = np.array([prefixes.start for prefixes in model.levels[1 : length + 1]])
            for node in range(level.start, level.stop, batch):
                stop = min(node + batch, level.stop)
                stream.write(out[: arpa_lines.print_lines(model.tables, text, starts, nodes, stop, out)].data)
        stream.write(b"\n\\end\\\n")


class _Reader:
    """A position in a file that comes in blocks of whole lines."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self.blocks = line_blocks(path)
        self.block, self.at, self.line = next(self.blocks, b""), 0, 1
        self.table = TokenTable.empty()

    def fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)

    def has_more(self) -> bool:
        if self.at == len(self.block):
            self.block, self.at = next(self.blocks, b""), 0
        return bool(self.block)

    def next_line(self) -> str:
        """The next line that isn't empty, in lower case. `line` becomes its number."""
        while self.has_more():
            end = self.block.index(b"\n", self.at)
            text, self.at = self.block[self.at : end].strip(), end
            if text:
                return text.decode(errors="replace").lower()
            self.at, self.line = end + 1, self.line + 1
        return ""

    def header(self) -> list[int]:
        """The number of n-grams of each length."""
        if self.block.startswith((b"iARPA", b"qARPA")):  # They look alike, but hold other numbers.
            raise InputError("this is IRSTLM's own format; make it ARPA with compile-lm --text", self.path)
        match = _HEADER.search(self.block)
        if not match:
            check_kind(self.path, "an ARPA file", "arpa", text=files.decode(self.block, self.path))
            raise InputError("this is no ARPA file: it lacks a \\data\\ line with n-gram counts", self.path)
        self.at, self.line = match.end(), 1 + self.block.count(b"\n", 0, match.end())
        numbers = [int(number) for number in re.findall(rb"\d+", match[1])]
        lengths, sizes = numbers[::2], numbers[1::2]
        if lengths != list(range(1, len(sizes) + 1)) or len(sizes) > MAX_ORDER or not sizes[0]:
            raise self.fault(f"the header must count 1-grams, 2-grams and so on, up to at most {MAX_ORDER}")
        return sizes

    def section(self, length: int, size: int) -> Rows:
        """The n-grams of one length. `size` is only compared, never trusted."""
        title = self.next_line()
        if size == 0 and title.startswith("\\") and title != f"\\{length}-grams:":
            self.at = self.block.rfind(b"\n", 0, self.at) + 1  # An empty section may lack its title.
        elif title != f"\\{length}-grams:":
            raise self.fault(
                f"expected \\{length}-grams:" if title else f"the file ends before its {length}-grams"
            )
        parts, status = [Rows.unscored(np.empty((0, length), np.int32))], arpa_lines.GOING
        while status == arpa_lines.GOING and self.has_more():
            room = (len(self.block) - self.at) // (2 * length + 2) + 1
            rows = Rows(np.empty((room, length), np.int32), *np.empty((2, room), np.float32))
            self.table = self.table.with_room(len(self.block))
            data = np.frombuffer(self.block, np.uint8)
            status, self.at, lines, count = arpa_lines.parse_lines(self.table, data, self.at, rows)
            self.line += lines
            parts.append(Rows(*(column[:count].copy() for column in rows)))
        found = sum(len(part.words) for part in parts)
        if status in _FAULTS:
            text = self.block[self.at :].partition(b"\n")[0][:80].decode(errors="replace")
            raise self.fault(f"{_FAULTS[status].format(n=length)}: {text!r}")
        if status == arpa_lines.GOING and found < size:
            raise self.fault(f"the file ends early, with {found} of its {size} {length}-grams")
        if found != size:
            raise self.fault(f"the header counts {size} {length}-grams, but there are {found}")
        return Rows.joined(parts)


def _unescaped(word: str, path: StrPath) -> str:
    r"""A word without the escapes that HTK writes, as in `\'EM` and `CAF\303\211`; other backslashes stay."""
    return unquote(word, path) if _ESCAPED.search(word) else word


def _words(tokens: list[bytes], path: StrPath) -> list[str]:
    try:
        words = [_unescaped(token.decode(), path) for token in tokens]
    except UnicodeDecodeError as error:
        raise InputError(f"the word {error.object!r} is not UTF-8; save the file as UTF-8", path) from None
    if len(set(words)) < len(words):
        raise InputError("a word stands among the 1-grams both with and without escapes", path)
    taken = set(words)
    for index, word in enumerate(words):
        # A file that has a word in two Unicode forms keeps both, since each has its own n-grams.
        if not word.isascii() and (composed := nfc(word)) not in taken:
            words[index] = composed
            taken.add(composed)
    upper = {word.upper(): index for index, word in enumerate(words)}
    for special, names in OTHER_NAMES.items():
        found = [upper[name] for name in names if name in upper]
        if found and special not in words:
            words[found[0]] = special
    return words


def _within_sentences(rows: Rows, start: int, end: int) -> Rows:
    rows.back_off[rows.words[:, -1] == end] = 0
    spans = np.zeros(len(rows.words), bool)
    for column in range(1, rows.words.shape[1]):
        spans |= (rows.words[:, column] == start) | (rows.words[:, column - 1] == end)
    return rows.take(np.flatnonzero(~spans)) if spans.any() else rows
