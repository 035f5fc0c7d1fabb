"""Reading transcripts from a file of any format, or from a folder with a file for each utterance."""

from collections.abc import Callable, Iterable
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.transcripts import line_formats
from wfst_asr.corpus.transcripts.json_results import read_json
from wfst_asr.corpus.transcripts.labels import read_label_file
from wfst_asr.corpus.transcripts.mlf import HEADER, read_mlf
from wfst_asr.corpus.transcripts.textgrid import read_textgrid
from wfst_asr.corpus.transcripts.transcript import Transcript

LABEL_SUFFIXES = (".lab", ".txt", ".rec", ".textgrid")
"""Files that hold one utterance's transcript, the preferred first."""

_READERS: dict[str, Callable[[StrPath], list[Transcript]]] = {
    ".mlf": read_mlf,
    ".ctm": line_formats.read_ctm,
    ".trn": line_formats.read_trn,
    ".transcription": line_formats.read_trn,
    ".json": read_json,
    ".textgrid": read_textgrid,
    ".lab": read_label_file,
    ".rec": read_label_file,
}


def suffix_of(path: StrPath) -> str:
    """A file's extension in lower case, compression aside."""
    return files.plain_name(path).suffix.lower()


def read_transcript_file(path: StrPath) -> list[Transcript]:
    """A file's transcripts. Without a telling extension it is an MLF, trn or `name words...`, as it looks."""
    if reader := _READERS.get(suffix_of(path)):
        return reader(path)
    if suffix_of(path) in (".stm", ".csv"):
        raise InputError("this format is not read; give lines of `name words...`, trn, CTM or an MLF", path)
    lines = [line for _, line in files.read_lines(path) if not line.startswith(";;")]
    if HEADER in lines[:1]:
        return read_mlf(path)
    is_trn = line_formats.is_trn(lines) and len({line.rpartition("(")[2] for line in lines}) == len(lines)
    return line_formats.read_trn(path) if is_trn else line_formats.read_text(path)


def label_files(paths: Iterable[Path]) -> dict[str, Path]:
    """The preferred transcript file for each stem, among the files of one folder."""
    labels = [path for path in paths if suffix_of(path) in LABEL_SUFFIXES]
    labels.sort(key=lambda path: -LABEL_SUFFIXES.index(suffix_of(path)))
    return {files.plain_name(path).stem: path for path in labels}


def read_single(path: Path) -> list[Transcript]:
    """The alternatives in one utterance's own file."""
    return read_textgrid(path) if suffix_of(path) == ".textgrid" else read_label_file(path)


def read_label_folder(folder: Path) -> list[Transcript]:
    """The transcripts of the label files in a folder and its subfolders."""
    groups: dict[Path, list[Path]] = {}
    for path in sorted(folder.rglob("[!.]*")):
        groups.setdefault(path.parent, []).append(path)
    found: dict[str, Path] = {}
    for paths in groups.values():
        for name, path in label_files(paths).items():
            if found.setdefault(name, path) != path:
                raise InputError(f"two transcripts have the name {name}: {found[name]} and {path}")
    if not found:
        raise InputError("the folder has no .lab, .txt, .rec or .TextGrid files", folder)
    return [transcript for _, path in sorted(found.items()) for transcript in read_single(path)]


def first_words(transcripts: Iterable[Transcript]) -> dict[str, tuple[str, ...]]:
    """Each utterance's words; of an N-best list, those of the first."""
    words: dict[str, tuple[str, ...]] = {}
    for transcript in transcripts:
        words.setdefault(transcript.name, transcript.words)
    return words
