"""The questions that decision trees ask about a phone's context, and HHEd's `QS` files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_patterns import compile_pattern
from wfst_asr.base.text.htk_strings import quote, unquote

Side = Literal["left", "right", "centre", "other"]

_FORMS: dict[Side, str] = {"left": "{}-*", "right": "*+{}", "centre": "*-{}+*"}
_QUESTION = re.compile(r"""QS\s+("[^"]*"|'[^']*'|[^\s{]+)\s*\{(.*)\}""", re.IGNORECASE | re.DOTALL)
_PATTERN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|[^\s,()])+""")


@dataclass(frozen=True)
class Question:
    """Is the phone on one side among these phones?"""

    name: str
    side: Side
    """It is "other" if only `patterns` can say what is asked, as for `{ a?-*, *+b }`."""
    phones: tuple[str, ...]
    patterns: tuple[str, ...] = ()
    """For the side "other", patterns over whole names such as `l-p+r`, with `*` and `?`."""

    @classmethod
    def from_patterns(cls, name: str, patterns: Sequence[str]) -> Question:
        """The question that HTK writes as these patterns."""
        for side, form in _FORMS.items():
            plain = re.compile("([^-+*?]+)".join(map(re.escape, form.split("{}"))))
            matches = [match for pattern in patterns if (match := plain.fullmatch(pattern))]
            if len(matches) == len(patterns):
                return cls(name, side, tuple(match[1] for match in matches))
        return cls(name, "other", (), tuple(patterns))

    def to_patterns(self) -> tuple[str, ...]:
        """The question as HTK's patterns over model names."""
        return self.patterns or tuple(_FORMS[self.side].format(phone) for phone in self.phones)

    def phones_on(self, side: Side, phones: Iterable[str]) -> tuple[str, ...]:
        """Those of the phones that, on this side, make the answer yes whatever the rest may be."""
        matcher = compile_patterns(self.to_patterns())
        return tuple(p for p in phones if matcher.fullmatch(_FORMS[side].replace("*", "\0").format(p)))


def compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """An expression whose `fullmatch` accepts the names that fit any of HTK's `*` and `?` patterns."""
    return re.compile("|".join(compile_pattern(each).pattern for each in patterns) or "(?!)", re.DOTALL)


def parse_patterns(text: str) -> list[str]:
    """The patterns, quoted or not, of a list with commas."""
    return [unquote(token) for token in _PATTERN.findall(text)]


def read_questions(path: StrPath) -> list[Question]:
    """The `QS` commands of an HHEd script or a trees file. Other lines are passed over."""
    questions, _ = split_questions(path)
    if not questions:
        raise InputError('there are no questions such as QS "L_Nasal" { m-*,n-* }', path)
    return list(questions.values())


def split_questions(path: StrPath) -> tuple[dict[str, Question], list[tuple[int, str]]]:
    """A file's questions by name, and its other lines with their numbers."""
    questions: dict[str, Question] = {}
    others = []
    lines = files.read_lines(path)
    for number, line in lines:
        if line.split(maxsplit=1)[0].upper() != "QS":
            others.append((number, line))
            continue
        parts = [line]
        while "}" not in parts[-1] and (following := next(lines, None)):
            parts.append(following[1])
        match = _QUESTION.match(" ".join(parts))
        try:
            if not match or re.search(r"\sQS\s", match[2]) or not (patterns := parse_patterns(match[2])):
                raise InputError('expected QS "name" { pattern,... }')
            question = Question.from_patterns(unquote(match[1]), patterns)
        except InputError as error:
            raise InputError(error.cause, path, number) from None
        if questions.setdefault(question.name, question) != question:
            raise InputError(f"two different questions are named {question.name}", path, number)
    return questions, others


def write_questions(questions: Iterable[Question], path: StrPath) -> None:
    """Write questions as HHEd's `QS` commands."""
    rows = ((quote(q.name, always=True), [quote(p, always=True) for p in q.to_patterns()]) for q in questions)
    files.write_text(path, "".join(f"QS {name} {{ {','.join(patterns)} }}\n" for name, patterns in rows))
