"""The table of transcript formats, and reading a file of any of them or a folder of such files."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind, kind_of
from wfst_asr.corpus.names import folder_prefixes, name_of, suffix_of
from wfst_asr.corpus.transcripts import json_results, line_formats, mlf, nist, subtitles, tables, textgrid
from wfst_asr.corpus.transcripts.labels import Level, read_label_file
from wfst_asr.corpus.transcripts.transcript import Transcript, TranscriptTimeline


class TranscriptFormat(NamedTuple):
    """A format is written with `format`, or with `format_recording` if a file holds one recording."""

    suffixes: tuple[str, ...]
    read: Callable[[StrPath], list[Transcript]]
    format: Callable[[list[Transcript], Level | None], str] | None = None
    format_recording: Callable[[TranscriptTimeline, Level | None], str] | None = None
    holds_alternatives: bool = False
    """Whether it can hold an N-best list."""


FORMATS = {
    "mlf": TranscriptFormat((".mlf",), mlf.read_mlf, mlf.format_mlf, holds_alternatives=True),
    "ctm": TranscriptFormat((".ctm",), nist.read_ctm, nist.format_ctm),
    "trn": TranscriptFormat(
        (".trn", ".transcription"), nist.read_trn, nist.format_trn, holds_alternatives=True
    ),
    "named": TranscriptFormat(
        (".txt",), line_formats.read_text, line_formats.format_text, holds_alternatives=True
    ),
    "json": TranscriptFormat(
        (".json",), json_results.read_json, json_results.format_json, holds_alternatives=True
    ),
    "textgrid": TranscriptFormat((".TextGrid",), textgrid.read_textgrid, None, textgrid.format_textgrid),
    "srt": TranscriptFormat((".srt",), subtitles.read_subtitles, None, subtitles.format_srt),
    "vtt": TranscriptFormat((".vtt",), subtitles.read_subtitles, None, subtitles.format_vtt),
    "stm": TranscriptFormat((".stm",), nist.read_stm),
    "table": TranscriptFormat((".csv", ".tsv"), tables.read_transcript_table),
    "labels": TranscriptFormat((".lab", ".rec"), read_label_file),
}
"""By the name that `file_kinds.kind_of` gives each."""

BY_SUFFIX = {suffix.lower(): each for each in FORMATS.values() for suffix in each.suffixes}

LABEL_SUFFIXES = (".lab", ".txt", ".rec", ".textgrid", ".stm", ".srt", ".vtt")
"""Files that hold the transcript of the recording with the same stem, the preferred first."""

_LIKE_TEXT = ("labels", "named", "trn", "dictionary", "files", "keywords")
"""The kinds that an ordinary sentence may happen to resemble."""


def format_of(path: StrPath) -> TranscriptFormat:
    """The format that a file's extension names. For .txt and unknown extensions, the content decides."""
    if suffix_of(path) in BY_SUFFIX.keys() - {".txt", ".tsv"}:
        return BY_SUFFIX[suffix_of(path)]
    text = files.read_text(path)
    kind = kind_of(text)
    if kind in (None, "named") and text.strip() and nist.is_trn(text):
        kind = "trn"
    elif suffix_of(path) == ".tsv" and tables.find_heading(path):
        kind = "table"
    elif kind == "dictionary" and line_formats.has_names(text):  # A transcript of phones.
        kind = "named"
    elif kind not in FORMATS:
        check_kind(path, "a transcript", text=text)
    return FORMATS[kind or "named"]


def read_transcript_file(path: StrPath) -> list[Transcript]:
    """The transcripts of a file in any format."""
    found = format_of(path)
    if found is FORMATS["named"] and line_formats.has_names(files.read_text(path)) is False:
        raise InputError("these seem to be sentences without names; expected lines of `name words...`", path)
    return read_single(Path(path)) if found is FORMATS["labels"] else found.read(path)


def read_single(path: Path) -> list[Transcript]:
    """What one recording's own file holds: a transcript, its turns, or an N-best list."""
    if suffix_of(path) not in (".lab", ".rec", ".txt", ""):
        return format_of(path).read(path)
    text = files.read_text(path)
    kind = check_kind(path, "a transcript", *FORMATS, *_LIKE_TEXT, text=text)
    return read_label_file(path, text) if kind is None or kind in _LIKE_TEXT else FORMATS[kind].read(path)


def holds_one_recording(path: Path) -> bool:
    """Whether a file is of a format that doesn't name its recording, so that only its own name does."""
    return suffix_of(path) in (".lab", ".rec", ".textgrid", ".srt", ".vtt")


def renamed(transcript: Transcript, recording: str) -> Transcript:
    """The transcript, as that of a recording with another name."""
    turn = transcript.turn and replace(transcript.turn, recording=recording)
    return replace(transcript, name=turn.name if turn and turn.end is not None else recording, turn=turn)


def label_files(paths: Iterable[Path]) -> dict[str, Path]:
    """The preferred transcript file for each stem, among the files of one folder."""
    labels = [path for path in paths if suffix_of(path) in LABEL_SUFFIXES]
    labels.sort(key=lambda path: -LABEL_SUFFIXES.index(suffix_of(path)))
    return {name_of(path): path for path in labels}


def read_label_folder(folder: Path) -> list[Transcript]:
    """The transcripts of the label files in and below a folder, named as their recordings would be."""
    groups: dict[Path, list[Path]] = {}
    for path in sorted(folder.rglob("[!.]*")):
        groups.setdefault(path.parent, []).append(path)
    paths = [path for group in groups.values() for path in label_files(group).values()]
    if not paths:
        raise InputError(f"the folder has no transcripts: no {', '.join(LABEL_SUFFIXES)} files", folder)
    # We write the TextGrid or subtitles of `a/b` as `a%2Fb`.
    names = [unquote(name_of(p)) if BY_SUFFIX[suffix_of(p)].format_recording else name_of(p) for p in paths]
    prefixes = folder_prefixes(names, [path.parent for path in paths])
    found: dict[str, Path] = {}
    for prefix, name, path in zip(prefixes, names, paths, strict=True):
        if found.setdefault(prefix + name, path) != path:
            raise InputError(f"two transcripts have the name {name}: {found[prefix + name]} and {path}")
    return [
        renamed(transcript, name) if transcript.place.recording == name_of(path) != name else transcript
        for name, path in sorted(found.items())
        for transcript in read_single(path)
    ]


def first_words(transcripts: Iterable[Transcript]) -> dict[str, tuple[str, ...]]:
    """Each utterance's words; of an N-best list, those of the first."""
    return {name: transcript.words for name, transcript in firsts(transcripts).items()}


def firsts(transcripts: Iterable[Transcript]) -> dict[str, Transcript]:
    """Each utterance's transcript; of an N-best list, the first."""
    found: dict[str, Transcript] = {}
    for transcript in transcripts:
        found.setdefault(transcript.name, transcript)
    return found
