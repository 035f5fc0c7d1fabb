"""What a text file seems to be, judged by its first lines.

Some formats, such as phrase lists, dictionaries and `name words` lines, accept nearly any text. Their
readers ask here first, so that a file of another format is named and not misread. Each pattern is narrow
enough that a file of one of those loose formats doesn't match it.
"""

import re
from itertools import islice
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath

_LINES, _LINE_LENGTH = 40, 400
_NUMBER = r"-?\d+(\.\d*)?"
_DECIMAL = r"-?\d+\.\d+"
_CLOCK = r"\d+:\d\d(:\d\d)?[,.]\d+"
_SPEECH_FILE = r"\.(wav|flac|sph|mp3|ogg|opus|m4a|webm|mfc|mfcc|plp|fea|htk)"
_COLUMN = r"(client_id|path|file|file_?name|wav_filename|audio|id|utterance|sentence|text|transcript(ion)?)"
_PHONE = "((A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]?|[CDHJSTZ]H|NG|[BDFGKLMNPRSTVWYZ])"


class _Signs(NamedTuple):
    """A file is of a kind if it has all the signs that are given."""

    description: str
    first: str = ""
    """A pattern for the start of the text."""
    some: str = ""
    """A pattern that one of the first lines holds."""
    every: str = ""
    """A pattern that each of the first lines, comments aside, matches as a whole."""


_KINDS = {
    "binary": _Signs("a binary file", some=r"\x00"),
    "mlf": _Signs("an HTK master label file", first="#!MLF!#"),
    "textgrid": _Signs("a Praat TextGrid", first='File type = "ooTextFile|"Praat chronological TextGrid'),
    "vtt": _Signs("WebVTT subtitles", first=r"WEBVTT\b"),
    "srt": _Signs("SRT subtitles", some=rf"^{_CLOCK} *--> *{_CLOCK}"),
    "ass": _Signs("SubStation Alpha subtitles", first=r"\[Script Info\]"),
    "arpa": _Signs("an ARPA language model", some=r"^\\data\\$"),
    "jsgf": _Signs("a JSGF grammar", some=r"^#JSGF\b|^public +<[^<>]+> *="),
    "abnf": _Signs("an SRGS grammar", first=r"#ABNF\b"),
    "hparse": _Signs("an HParse grammar", some=r"^\$\w+ *=.*[|;]"),
    "slf": _Signs("an HTK lattice or word network", some=r"^(N|NODES)=\d+\s+(L|LINKS)=\d+"),
    "mmf": _Signs("an HTK model file", first=r'~o\b|~[hvst] +"'),
    "xml": _Signs("XML or HTML", first=r"(?i)<(\?xml|!doctype|html|grammar)\b"),
    "document": _Signs("an RTF or PDF document", first=r"\{\\rtf|%PDF-"),
    "json": _Signs("JSON", first=r'\[\s*("|\{\s*"|\[\s*"|\]\s*\Z)|\{\s*"[^"\n]*"\s*:'),
    "table": _Signs(
        "a table with a header row",
        first=rf'(?i)(?=([^\n]*[\t,;|])?"?{_COLUMN}"?[\t,;|]([^\n]*[\t,;|])?"?{_COLUMN}"?([\t,;|\n]|\Z))',
    ),
    "rttm": _Signs("an RTTM file of speaker turns", every=r"(SPEAKER|SPKR-INFO)\s.*<NA>.*"),
    "ctm": _Signs("a CTM file", every=rf"\S+\s+(\d|[A-Ba-b])\s+{_NUMBER}\s+{_DECIMAL}\s+[^\s\d]\S*(\s+\S+)?"),
    "stm": _Signs(
        "an STM file", every=rf"\S+\s+(\d|[A-Ba-b])\s+\S*[^\s\d.]\S*\s+{_NUMBER}\s+{_DECIMAL}(\s.*)?"
    ),
    "segments": _Signs(
        "Kaldi's segments file", every=rf"\S+\s+\S*[^\s\d.]\S*\s+{_NUMBER}\s+{_DECIMAL}(\s+\d)?"
    ),
    "labels": _Signs(
        "a label file with times", every=rf"(\d+\s+\d{{5,}}|{_DECIMAL}\s+{_DECIMAL})\s+\S.*|///"
    ),
    "keywords": _Signs(
        "a keyword list with thresholds", every=r"[^/]+(/[-+.\deE]+/)?", some=r"/[-+.\deE]+/$"
    ),
    "files": _Signs("a list of audio or feature files", every=rf'(?i).*({_SPEECH_FILE}"?|\.ark:\d+|\s\|)'),
    "trn": _Signs("a trn transcript", every=r"(.*\s)?\([^()\s]*[-_\d][^()\s]*( -\d+)?\)"),
    "dictionary": _Signs(
        "a pronouncing dictionary",
        every=rf"\S+(\s+\[\S*\])?(\s+{_DECIMAL})*(\s+({_PHONE}|sil|sp|SIL|SPN))+",
        some=r"\s(A[AEOWY]|E[HRY]|I[HY]|OY|U[HW]|AH[012]|OW[012])[012]?\s+[A-Z]",
    ),
    "named": _Signs(
        "a transcript with an utterance's name on each line",
        every=r"(\S*\d\S*[-_]\S+|\S+_\S*\d\S*|\S+-\d{3,}|[A-Za-z]+\d{3,}|(u|utt)-?\d+)(\s.*)?",
        some=r"\S[ \t]+\S",
    ),
}


def kind_of(text: str) -> str | None:
    """The name of the format that a text seems to have, such as "ctm" or "json"; None if nothing shows."""
    lines = [match[0][:_LINE_LENGTH].strip() for match in islice(re.finditer(r"\S.*", text), _LINES)]
    rows = [line for line in lines if not line.startswith((";;", "# "))]
    start = "\n".join(lines)
    for kind, (_, first, some, every) in _KINDS.items():
        if (
            re.match(first, start)
            and re.search(some, start, re.MULTILINE)
            and (not every or (rows and all(re.fullmatch(every, row) for row in rows)))
        ):
            return kind
    return None


def check_kind(path: StrPath, expected: str, *accepted: str, text: str | None = None) -> str | None:
    """The file's `kind_of`, which must be None or among those `accepted`.

    `expected` completes the message "this seems to be JSON, not ...". Give `text` if it is already read.
    """
    kind = kind_of(files.read_text(path) if text is None else text)
    if kind is not None and kind not in accepted:
        raise InputError(f"this seems to be {_KINDS[kind].description}, not {expected}", path)
    return kind
