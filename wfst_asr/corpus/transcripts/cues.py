"""Breaking timed words into the cues of subtitles, and each cue into lines.

The breaks are chosen together, by dynamic programming. A break is cheap after a sentence, at a pause or after
a clause, in that order, and dear in the middle of running speech.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from wfst_asr.corpus.normalize import UNSPACED, display_width, fold
from wfst_asr.corpus.transcripts.line_formats import span_of
from wfst_asr.corpus.transcripts.transcript import Transcript, ticks

LINE_WIDTH = 42
"""The columns of a line. A cue has one line or two."""
LONGEST_CUE, LONGEST_PAUSE = ticks(7), ticks(1)
"""No cue lasts longer than the first, or holds a pause of the second."""

_FULL_PAUSE, _BRIEF_CUE = ticks(0.5), ticks(0.7)
_ENDS_SENTENCE = re.compile(
    r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])\.\W*$|[?!…。？！।؟]\W*$"
)
_ENDS_CLAUSE = re.compile(r"[,;:—–，、；：،]\W*$")
_UNSPACED_PIECE = re.compile(rf"(?<=[\w，。、；：？！])(?={UNSPACED.pattern})(?=\w)")


class TimedWord(NamedTuple):
    """A token as it is shown, with its times in ticks."""

    text: str
    start: int
    end: int


def timed_tokens(transcript: Transcript) -> list[TimedWord]:
    """What was said, with times in the recording. An alignment gives its tokens as they were written."""
    if not transcript.written:
        spoken = (segment for segment in transcript.segments_in_recording() if not segment.silent)
        return [TimedWord(" ".join(each.label.split()), *span_of(each, transcript)) for each in spoken]
    tokens = [piece for token in transcript.written for piece in _UNSPACED_PIECE.split(token)]
    words: list[TimedWord] = []
    for token, span in zip(tokens, token_spans(tokens, transcript), strict=True):
        if span:
            words.append(TimedWord(token, *span))
        elif words and not _letters(token):  # Punctuation that stands alone, as in French.
            words[-1] = words[-1]._replace(text=f"{words[-1].text} {token}")
    return words


def token_spans(tokens: Sequence[str], transcript: Transcript) -> list[tuple[int, int] | None]:
    """When each written token was said; None if it wasn't.

    A token may have become several words or none, so the two are matched letter by letter. Where a run of
    letters differs, as `50` does from `FIFTY`, the written run takes all the time of the spoken one.
    """
    words = [
        each for each in transcript.segments_in_recording() if not each.silent or each.flag == "unspoken"
    ]
    written, spoken = [_letters(token) for token in tokens], [_letters(word.text) for word in words]
    token_at = [place for place, letters in enumerate(written) for _ in letters]
    word_at = [word for word, letters in zip(words, spoken, strict=True) for _ in letters]
    spans: list[tuple[int, int] | None] = [None] * len(tokens)

    def match(here: slice, there: slice) -> None:
        if times := [span_of(word, transcript) for word in word_at[there] if not word.silent]:
            for place in set(token_at[here]):
                spans[place] = (spans[place] or times[0])[0], times[-1][1]

    here = there = 0
    for block in Indel.opcodes("".join(written), "".join(spoken)).as_matching_blocks():
        match(slice(here, block.a), slice(there, block.b))
        for here, there in zip(
            range(block.a, block.a + block.size), range(block.b, len(word_at)), strict=False
        ):
            match(slice(here, here + 1), slice(there, there + 1))
        here, there = block.a + block.size, block.b + block.size
    return spans


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))


def break_into_cues(words: Sequence[TimedWord]) -> list[TimedWord]:
    """Cues, each with its lines parted by a line feed."""
    strengths = [_strength(word, following) for word, following in pairwise(words)] + [1.0]
    widths = [display_width(word.text) for word in words]
    spaces = [0, *(len(_separator(a.text, b.text)) for a, b in pairwise(words))]
    # best[n] is the least cost of the first n words, and where their last cue starts.
    best = [(0.0, 0)] + [(float("inf"), 0)] * len(words)
    for first in range(len(words)):
        lines, line, total, inner = 1, 0, 0, 0.0
        for last in range(first, len(words)):
            line, total = line + widths[last] + spaces[last] * (last > first), total + widths[last]
            seconds = words[last].end - words[first].start
            if last > first:
                lines, line = (lines + 1, widths[last]) if line > LINE_WIDTH else (lines, line)
                if (
                    lines > 2
                    or seconds > LONGEST_CUE
                    or words[last].start - words[last - 1].end >= LONGEST_PAUSE
                ):
                    break
                inner += 6 * max(strengths[last - 1] - 0.7, 0)
            emptiness = (1 - min(total / (2 * LINE_WIDTH), 1)) ** 2
            cost = 1 + 3 * (1 - strengths[last]) + inner + 0.5 * emptiness + (seconds < _BRIEF_CUE)
            best[last + 1] = min(best[last + 1], (best[first][0] + cost, first))
    cues, end = [], len(words)
    while end:
        first = best[end][1]
        text = _lines([word.text for word in words[first:end]], strengths[first:end])
        cues.append(TimedWord(text, words[first].start, words[end - 1].end))
        end = first
    return cues[::-1]


def _strength(word: TimedWord, following: TimedWord) -> float:
    """How good a place for a break there is between two words, from 0 to 1."""
    punctuation = 1.0 if _ENDS_SENTENCE.search(word.text) else 0.7 if _ENDS_CLAUSE.search(word.text) else 0.0
    return max(punctuation, min((following.start - word.end) / _FULL_PAUSE, 1.0))


def _separator(before: str, after: str) -> str:
    return "" if UNSPACED.search(before) and UNSPACED.search(after) else " "


def _line(texts: Sequence[str]) -> str:
    return texts[0] + "".join(_separator(before, after) + after for before, after in pairwise(texts))


def _lines(texts: Sequence[str], strengths: Sequence[float]) -> str:
    """One line if it fits, and otherwise two of like width, parted at a good place."""
    if len(texts) == 1 or display_width(_line(texts)) <= LINE_WIDTH:
        return _line(texts)

    def cost(place: int) -> tuple[int, float]:
        first, second = display_width(_line(texts[:place])), display_width(_line(texts[place:]))
        return max(first, second, LINE_WIDTH), abs(first - second) / LINE_WIDTH - strengths[place - 1]

    place = min(range(1, len(texts)), key=cost)
    return f"{_line(texts[:place])}\n{_line(texts[place:])}"
