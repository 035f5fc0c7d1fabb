"""From the paths that a user gives to utterances."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.guard import will_read
from wfst_asr.corpus.layouts.detection import LIST_SUFFIXES, read_layout, with_labels_beside
from wfst_asr.corpus.speakers import find_speakers
from wfst_asr.corpus.transcripts.files import first_words, read_label_folder, read_transcript_file, suffix_of
from wfst_asr.corpus.transcripts.mlf import Mlf
from wfst_asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)


def read_corpus(
    path: StrPath,
    *,
    subset: str | None = None,
    transcripts: StrPath | None = None,
    speakers: StrPath | None = None,
) -> list[Utterance]:
    """The utterances of a corpus in any layout of docs/corpora.md. No audio is opened.

    `subset` is "train" or "test" for AN4 and the spoken digits, and otherwise a subfolder's name.
    `transcripts` (an MLF, trn, CTM or text file, or a folder of label files) and `speakers` (a table
    or an HTK mask) take the place of what the layout gives.
    """
    utterances = _read(Path(path), subset)
    if transcripts is None and all(utterance.words is None for utterance in utterances):
        utterances = with_labels_beside(utterances)
        beside = _transcripts_beside(Path(path) / (subset or ""))
        if beside and all(utterance.words is None for utterance in utterances):
            words = _find_words(beside, {utterance.name: utterance.path for utterance in utterances})
            utterances = [replace(utterance, words=words.get(utterance.name)) for utterance in utterances]
            if any(utterance.words is not None for utterance in utterances):
                log.info("taking the transcripts from %s", beside)
    return _complete(utterances, transcripts, speakers)


def read_inputs(
    paths: Iterable[StrPath], *, speakers: StrPath | None = None, transcripts: StrPath | None = None
) -> list[Utterance]:
    """The utterances of audio files, HTK feature files, folders, lists and corpora, in the order given.

    A missing audio file among several inputs is returned like any other, to fail on its own when it is read.
    """
    given = [Path(path) for path in paths]
    utterances = []
    for path in given:
        if len(given) > 1 and path.suffix and not path.exists() and suffix_of(path) not in LIST_SUFFIXES:
            utterances.append(Utterance(path.stem, path.absolute(), path.stem))
        else:
            utterances += (found := _read(path, None))
            if path.is_dir() and found[0].words is None and (references := _transcripts_beside(path)):
                will_read(references)  # They aren't needed here, but results must not take their place.
    return _complete(utterances, transcripts, speakers)


def _read(path: Path, subset: str | None) -> list[Utterance]:
    if utterances := read_layout(path, subset):
        will_read(*{utterance.path for utterance in utterances})
        return utterances
    raise InputError("found no audio or feature files here", path)


def _transcripts_beside(path: Path) -> Path | None:
    """The one file that plainly holds the transcripts of a list or folder."""
    folder = path if path.is_dir() else path.parent
    found = [
        file
        for file in sorted(folder.glob("[!.]*"))
        if suffix_of(file) in (".mlf", ".trn") or file.name in ("text", "transcripts.txt")
    ]
    stem = files.plain_name(path).stem
    found = [file for file in found if files.plain_name(file).stem == stem] or found
    return found[0] if len(found) == 1 and found[0].is_file() else None


def _complete(
    utterances: list[Utterance], transcripts: StrPath | None, speakers: StrPath | None
) -> list[Utterance]:
    paths: dict[str, Path] = {}
    for utterance in utterances:
        if utterance.name in paths:
            both = f"{paths[utterance.name]} and {utterance.path}"
            raise InputError(
                f"two inputs have the name {utterance.name}: {both}; a list of `name=file` can rename them"
            )
        paths[utterance.name] = utterance.path
    if transcripts is not None:
        words = _find_words(Path(transcripts), paths)
        if not words.keys() & paths.keys():
            example = next(iter(paths), "none given")
            raise InputError(
                f"this has no transcript for any of the utterances, such as {example}", transcripts
            )
        utterances = [replace(utterance, words=words.get(utterance.name)) for utterance in utterances]
    if speakers is not None:
        table = find_speakers(speakers, paths)
        utterances = [replace(utterance, speaker=table[utterance.name]) for utterance in utterances]
    return utterances


def _find_words(source: Path, paths: dict[str, Path]) -> dict[str, tuple[str, ...]]:
    if suffix_of(source) == ".mlf":
        mlf = Mlf(source)
        return first_words(found for name, path in paths.items() for found in mlf.find(name, path.parent))
    return first_words(read_label_folder(source) if source.is_dir() else read_transcript_file(source))
