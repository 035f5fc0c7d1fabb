"""The kernels that parse and print the n-gram lines of ARPA files.

A line has a log probability to base 10, the n-gram's words, and perhaps a back-off weight. Parsing fills
`Rows` with word numbers and natural logs. Printing walks one level of the model's trie in order.
"""

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.text.decimals import print_number, read_number
from wfst_asr.base.text.token_table import LINE_FEED, SPACE, TokenTable, is_full, read_token, skip_spaces
from wfst_asr.language.ngram.model import LOG_10
from wfst_asr.language.ngram.rows import Rows
from wfst_asr.language.ngram.trie import NgramTables

GOING, SECTION_END, BAD_SCORE, POSITIVE_SCORE, FEW_WORDS, NEW_WORD, BAD_BACK_OFF = range(7)

_TAB, _BACKSLASH, _MINUS, _I, _N, _F = b"\t\\-inf"
_LOWER_CASE = 32
_LARGEST = 9999.0
_ROUNDING = 0.01  # Some tools round a log probability of 0 to a little more.

NUMBER_BYTES = 16
"""The most that `print_lines` needs for a number and its separator."""


@hot
def _read_score(data: np.ndarray, start: int) -> tuple[float, int]:
    """The score that starts here, or NaN, and the position after it. Minus infinity reads as -99."""
    value, at = read_number(data, start, len(data))
    if at == start + 1 and data[start] == _MINUS and _spells_inf(data, at):
        value = -99.0
        while data[at] > SPACE:
            at += 1
    return max(value, -_LARGEST) if data[at] <= SPACE and value <= _LARGEST else np.nan, at


@inline
def _spells_inf(data: np.ndarray, at: int) -> bool:
    return (
        data[at] | _LOWER_CASE == _I and data[at + 1] | _LOWER_CASE == _N and data[at + 2] | _LOWER_CASE == _F
    )


@hot
def parse_lines(table: TokenTable, data: np.ndarray, at: int, rows: Rows) -> tuple[int, int, int, int]:
    """Fill rows from the lines at `at`, until the block or section ends, or the rows or table are full.

    Returns the reason to stop, the start of the next line (or of the faulty one), and the numbers
    of lines and rows that were read.
    """
    known, length = table.known.size[0], rows.words.shape[1]
    lines = count = 0
    while at < len(data) and count < len(rows.words) and not (length == 1 and is_full(table)):
        end = skip_spaces(data, at)
        if data[end] == _BACKSLASH:
            return SECTION_END, at, lines, count
        if data[end] != LINE_FEED:
            score, end = _read_score(data, end)
            if not score <= _ROUNDING:
                return BAD_SCORE if np.isnan(score) else POSITIVE_SCORE, at, lines, count
            for column in range(length):
                end = skip_spaces(data, end)
                if data[end] == LINE_FEED:
                    return FEW_WORDS, at, lines, count
                word, end = read_token(table, data, end)
                if word >= known and length > 1:
                    return NEW_WORD, at, lines, count
                rows.words[count, column] = word
            back_off, end = 0.0, skip_spaces(data, end)
            if data[end] != LINE_FEED:
                back_off, end = _read_score(data, end)
                end = skip_spaces(data, end)
                if np.isnan(back_off) or data[end] != LINE_FEED:
                    return BAD_BACK_OFF, at, lines, count
            rows.score[count], rows.back_off[count] = min(score, 0.0) * LOG_10, back_off * LOG_10
            count += 1
        at, lines = end + 1, lines + 1
    return GOING, at, lines, count


@inline
def _print_score(out: np.ndarray, at: int, score: float) -> int:
    """Print a natural log to base 10, with six decimals."""
    millionths = int(min(abs(score) / LOG_10, _LARGEST) * 1e6 + 0.5)
    return print_number(out, at, -millionths if score < 0 else millionths, 6)


@hot
def print_lines(
    tables: NgramTables, text: np.ndarray, starts: np.ndarray, path: np.ndarray, stop: int, out: np.ndarray
) -> int:
    """Print the n-grams from node `path[-1]` up to `stop`, and return the number of bytes.

    `path` has the node of each prefix of the n-gram, and moves on with it. Word w and a space are
    `text[starts[w]:starts[w + 1]]`.
    """
    at, last = 0, len(path) - 1
    for node in range(path[last], stop):
        path[last] = node
        for depth in range(last - 1, -1, -1):
            while tables.first[path[depth] + 1] <= path[depth + 1]:
                path[depth] += 1
        at = _print_score(out, at, tables.score[node])
        out[at] = _TAB
        for depth in range(len(path)):
            word = tables.word[path[depth]]
            for index in range(starts[word], starts[word + 1]):
                at += 1
                out[np.uint64(at)] = text[np.uint64(index)]
        # Some readers take an n-gram without a back-off weight to have no continuations.
        if node < len(tables.back_off) and (
            tables.back_off[node] != 0 or tables.first[node] < tables.first[node + 1]
        ):
            out[at] = _TAB
            at = _print_score(out, at + 1, tables.back_off[node])
        out[at] = LINE_FEED
        at += 1
    path[last] = stop
    return at
