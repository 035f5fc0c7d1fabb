"""Recognising a corpus's layout: Kaldi, Sphinx (AN4), LibriSpeech, spoken digits, lists and plain folders."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.corpus.layouts.lists import SPEECH_SUFFIXES, read_kaldi_folder, read_list
from wfst_asr.corpus.transcripts.files import first_words, label_files, read_single, suffix_of
from wfst_asr.corpus.transcripts.line_formats import read_text, read_trn
from wfst_asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)

DIGITS = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE")
LIST_SUFFIXES = (".scp", ".list", ".lst", ".flist")

_DIGIT_FILE = re.compile(r"([0-9])_([^\W\d_]+)_([0-9]{1,9})")
_TEST_TAKES = 5
_NOT_SPEAKERS = {
    "wav",
    "wavs",
    "flac",
    "audio",
    "clips",
    "recordings",
    "data",
    "mfc",
    "mfcc",
    "feat",
    "features",
}


def is_corpus(path: Path) -> bool:
    """Whether a path is a list of speech files, or a folder with such a list or files in it."""
    if not path.is_dir():
        return suffix_of(path) in (*LIST_SUFFIXES, ".fileids")
    return any(
        suffix_of(file) in SPEECH_SUFFIXES or suffix_of(file) in (".scp", ".fileids")
        for file in path.rglob("*")
    )


def read_layout(path: Path, subset: str | None = None) -> list[Utterance]:
    """The utterances of a file, list or folder, with the words and speakers that its layout gives."""
    if not path.exists():
        raise InputError("there is no such file or folder", path)
    path = Path(os.path.normpath(path.absolute()))
    if path.is_dir():
        if subset is not None:
            return _read_subset(path, subset)
        return _part_of_sphinx(path) or list(_walk(path, (), set()))
    if subset is not None:
        raise InputError(f"a file has no subset {subset}; give the corpus's folder", path)
    if path.name == "wav.scp":
        return read_kaldi_folder(path.parent)
    if suffix_of(path) == ".fileids":
        return _read_sphinx(path)
    if suffix_of(path) in (*LIST_SUFFIXES, ".txt"):
        return with_labels_beside(read_list(path))
    if suffix_of(path) == ".mlf":
        raise InputError("an MLF names no audio; give the list or folder, and this as its transcripts", path)
    return [_single(path)]


def _single(path: Path, speaker: str | None = None) -> Utterance:
    name = files.plain_name(path).stem
    return Utterance(name, path, speaker or name)


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and subfolders, sorted, without hidden ones."""
    if not os.path.isdir(folder):  # noqa: PTH112  The folder of a listed file need not be a valid path.
        return [], []
    with os.scandir(folder) as scan:
        entries = sorted((e.name, e.is_dir()) for e in scan if not e.name.startswith((".", "__MACOSX")))
    paths = [folder / name for name, is_dir in entries if not is_dir]
    return paths, [folder / name for name, is_dir in entries if is_dir]


def _speech(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if suffix_of(path) in SPEECH_SUFFIXES]


def with_labels_beside(utterances: list[Utterance]) -> list[Utterance]:
    """The utterances, with the words of the text or label file of the same name beside each, if any."""
    labels = {folder: label_files(_listing(folder)[0]) for folder in {u.path.parent for u in utterances}}
    return [
        replace(u, words=_words_in(file)) if (file := labels[u.path.parent].get(u.name)) else u
        for u in utterances
    ]


def _words_in(file: Path) -> tuple[str, ...] | None:
    """One damaged file costs its own utterance the transcript, and doesn't stop the rest."""
    try:
        return read_single(file)[0].words
    except InputError as error:
        log.warning("%s", error)
        return None


def _walk(folder: Path, trail: tuple[str, ...], seen: set[Path]) -> Iterator[Utterance]:
    """A folder's utterances. `trail` holds the folders on the way here, which name the speaker."""
    if folder.resolve() in seen:  # Links can make a circle.
        return
    seen.add(folder.resolve())
    if (folder / "wav.scp").is_file():
        yield from read_kaldi_folder(folder)
        return
    if sphinx := _sphinx_lists(folder):
        for listing in sphinx.values():
            yield from _read_sphinx(listing)
        return
    paths, subfolders = _listing(folder)
    speech = _speech(paths)
    lists = [path for path in paths if suffix_of(path) == ".scp"]
    if not trail and len(lists) == 1 and any(suffix_of(path) == ".mlf" for path in paths):
        yield from read_list(lists[0])
        return
    if chapters := [path for path in paths if path.name.endswith(".trans.txt")]:
        yield from _read_chapters(chapters, speech)
    elif speech:
        speaker = "/".join(name for name in trail if name.lower() not in _NOT_SPEAKERS)
        yield from _read_digits(paths) or with_labels_beside([_single(path, speaker) for path in speech])
    for subfolder in subfolders:
        yield from _walk(subfolder, (*trail, subfolder.name), seen)


def _read_subset(root: Path, subset: str) -> list[Utterance]:
    """Look in the root and two levels below, for an archive unpacks into a folder of its own."""
    level, names = [root], []
    for _ in range(3):
        below = []
        for folder in level:
            paths, subfolders = _listing(folder)
            sphinx, digits = _sphinx_lists(folder), _read_digits(paths)
            if subset in sphinx:
                return _read_sphinx(sphinx[subset])
            if digits and subset in ("train", "test"):
                return [u for u in digits if (int(u.name.split("_")[2]) < _TEST_TAKES) == (subset == "test")]
            for candidate in (folder / subset, folder / f"{subset}.scp"):
                if candidate.exists():
                    return read_layout(candidate)
            if sphinx or digits:
                names = list(sphinx) or ["train", "test"]
            below += subfolders
        names = names or [folder.name for folder in below]
        level = below
    raise InputError(f"there is no subset {subset}; found {', '.join(names[:10]) or 'none'}", root)


def _read_chapters(chapters: list[Path], speech: list[Path]) -> Iterator[Utterance]:
    """LibriSpeech: `SPEAKER-CHAPTER.trans.txt` beside `SPEAKER-CHAPTER-NUMBER.flac`."""
    words = first_words(transcript for chapter in chapters for transcript in read_text(chapter))
    audio = _by_stem(speech)
    for name in sorted(words.keys() | audio.keys()):
        path = audio.get(name) or chapters[0].with_name(f"{files.file_name(name)}.flac")
        yield Utterance(name, path, name.split("-")[0], words.get(name))


def _by_stem(speech: list[Path]) -> dict[str, Path]:
    """Where a published corpus has been converted in place, WAV is preferred, then other audio."""
    order = {".wav": 3, ".flac": 2, ".sph": 1, ".opus": 1}
    ranked = sorted(speech, key=lambda path: order.get(suffix_of(path), 0))
    return {files.plain_name(path).stem: path for path in ranked}


def _read_digits(paths: list[Path]) -> list[Utterance]:
    """The Free Spoken Digit Dataset: `DIGIT_SPEAKER_TAKE.wav`. Empty if the files are anything else."""
    utterances = []
    for path in _speech(paths):
        if not (match := _DIGIT_FILE.fullmatch(path.stem)):
            return []
        utterances.append(Utterance(path.stem, path, match[2], (DIGITS[int(match[1])],)))
    labels = label_files(paths)
    return [] if any(utterance.name in labels for utterance in utterances) else utterances


def _sphinx_lists(root: Path) -> dict[str, Path]:
    """`etc/CORPUS_SUBSET.fileids` by subset."""
    return {path.stem.split("_")[-1]: path for path in sorted(root.glob("etc/[!.]*.fileids"), reverse=True)}


def _read_sphinx(listing: Path) -> list[Utterance]:
    """Lines of `folder/speaker/name` under `wav/`, with a .transcription file beside the list."""
    transcription = listing.with_suffix(".transcription")
    spoken = first_words(read_trn(transcription)) if transcription.is_file() else {}
    words = {
        name.rpartition("/")[2].lower(): tuple(re.sub(r"(?<=.)\(\d+\)$", "", word) for word in text)
        for name, text in spoken.items()
    }
    folders: dict[Path, dict[str, Path]] = {}
    utterances = []
    for _, line in files.read_lines(listing):
        entry = Path(line.replace("\\", "/"))
        folder = listing.parent.parent / "wav" / entry.parent
        if folder not in folders:
            folders[folder] = _by_stem(_speech(_listing(folder)[0]))
        path = folders[folder].get(entry.name, folder / f"{entry.name}.wav")
        utterances.append(
            Utterance(entry.name, path, entry.parent.name or entry.name, words.get(entry.name.lower()))
        )
    return utterances


def _part_of_sphinx(folder: Path) -> list[Utterance]:
    """The listed utterances in a folder that lies within a Sphinx corpus's `wav/`."""
    for above in (folder, *folder.parents):
        if above.name == "wav" and (lists := _sphinx_lists(above.parent)):
            listed = [utterance for listing in lists.values() for utterance in _read_sphinx(listing)]
            return [utterance for utterance in listed if utterance.path.is_relative_to(folder)]
    return []
