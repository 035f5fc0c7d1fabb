"""From the paths that a user gives to utterances: the layout, then names, transcripts and speakers."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wfst_asr.base import files, guard
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.layouts.annotations import annotated
from wfst_asr.corpus.layouts.detection import is_corpus, read_layout
from wfst_asr.corpus.layouts.folders import Listing, transcript_files, whole_file
from wfst_asr.corpus.layouts.lists import LIST_SUFFIXES
from wfst_asr.corpus.names import folder_prefixes, name_of, suffix_of
from wfst_asr.corpus.speakers import find_speakers
from wfst_asr.corpus.transcripts import files as formats
from wfst_asr.corpus.transcripts.labels import read_label_file, untimed
from wfst_asr.corpus.transcripts.line_formats import has_names
from wfst_asr.corpus.transcripts.mlf import Mlf
from wfst_asr.corpus.transcripts.nist import IGNORED, first_choices
from wfst_asr.corpus.transcripts.transcript import Transcript, by_recording
from wfst_asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)

_Found = list[list[Transcript]]
"""For each utterance, its transcript or turns; empty if it has none."""


def read_corpus(
    path: StrPath,
    *,
    subset: str | None = None,
    transcripts: StrPath | None = None,
    speakers: StrPath | None = None,
) -> list[Utterance]:
    """The utterances of a corpus in any layout of docs/corpora.md. No audio is opened.

    `subset` is "train" or "test" for AN4 and the spoken digits, and otherwise the name of a subfolder, list
    or table. `transcripts` (a file in any format of results, or a folder of label files) and `speakers` (a
    table or an HTK mask) take the place of what the layout gives.
    """
    return as_spoken(read_as_written(Path(path), subset, transcripts, speakers))


def read_as_written(
    path: Path,
    subset: str | None = None,
    transcripts: StrPath | None = None,
    speakers: StrPath | None = None,
    names_from: Path | None = None,
) -> list[Utterance]:
    """`read_corpus`, with sclite's alternatives and an STM's gaps left in, as scoring needs them.

    With `names_from`, every name starts with its file's folders below that one, whether names repeat or not.
    """
    own = _without_copies(_read(path, subset))
    utterances = _named_apart(own, names_from)
    if transcripts is not None:
        found = _from_source(Path(transcripts), own, utterances, in_order=not path.is_dir())
    else:
        found = _from_label_files(own)
        has_none = not any(found) and all(utterance.words is None for utterance in own)
        if has_none and (beside := _transcripts_beside(path / (subset or ""))):
            found = _look_up(beside, own, utterances)
            if any(found):
                log.info("taking the transcripts from %s", beside)
    return _completed(utterances, found, speakers, replaces=transcripts is not None, cut=True)


def as_spoken(utterances: Iterable[Utterance]) -> list[Utterance]:
    """The utterances without an STM's gaps, and with the first of each group of alternatives."""
    return [
        replace(u, words=first_choices(u.words)) if u.words and "{ " in " ".join(u.words) else u
        for u in utterances
        if u.words != (IGNORED,) and not (u.words == () and u.turn and u.name == u.turn.name)
    ]


def read_inputs(
    paths: Iterable[StrPath], *, speakers: StrPath | None = None, transcripts: StrPath | None = None
) -> list[Utterance]:
    """The utterances of audio files, HTK feature files, folders, lists and corpora, in the order given.

    A missing audio file among several inputs is returned like any other, to fail on its own when it is read.
    A recording in a folder stays whole, even if a TextGrid beside it has turns.
    """
    given = [Path(path) for path in paths]
    own: list[Utterance] = []
    alone = set()
    for path in given:
        if len(given) > 1 and path.suffix and not path.exists() and suffix_of(path) not in LIST_SUFFIXES:
            own.append(whole_file(path.absolute()))
            continue
        own += _read(path, None)
        if not (path.is_dir() or is_corpus(path)):
            alone.add(own[-1].path)
        elif (beside := _transcripts_beside(path)) and not _holds_results(beside, path):
            guard.will_read(beside)  # Results must not replace the corpus's reference.
    own = _without_copies(own)
    utterances = _named_apart(own)
    found = _from_source(Path(transcripts), own, utterances) if transcripts else _from_label_files(own, alone)
    return as_spoken(
        _completed(utterances, found, speakers, replaces=bool(transcripts), cut=bool(transcripts))
    )


def _read(path: Path, subset: str | None) -> list[Utterance]:
    if utterances := read_layout(path, subset):
        guard.will_read(*{utterance.file for utterance in utterances})
        return utterances
    raise InputError("found no audio or feature files here", path)


def _without_copies(utterances: list[Utterance]) -> list[Utterance]:
    """A corpus may list an utterance twice, as Kaldi's `train_10k` repeats a part of `train`."""
    return list(dict.fromkeys(utterances))


def _named_apart(utterances: list[Utterance], root: Path | None = None) -> list[Utterance]:
    """The utterances with their folders before their names, if names repeat or `root` is given."""
    if root is None:
        folders = [(u.turn.file if u.turn and u.turn.file else u.path).parent for u in utterances]
        prefixes = folder_prefixes([utterance.name for utterance in utterances], folders)
    else:
        below = (
            u.path.parent.relative_to(root if u.path.is_relative_to(root) else u.path.anchor)
            for u in utterances
        )
        prefixes = ["".join(f"{part}-" for part in folder.parts) for folder in below]
    named: dict[str, Utterance] = {}
    for prefix, each in zip(prefixes, utterances, strict=True):
        name = prefix + each.name
        if name in named:
            both = f"{named[name].path} and {each.path}"
            raise InputError(
                f"two inputs have the name {name}: {both}; a list of `name=file` can rename them"
            )
        if prefix:
            turn = each.turn and replace(each.turn, recording=prefix + each.turn.recording)
            each = replace(
                each, name=name, speaker=name if each.speaker == each.name else each.speaker, turn=turn
            )
        named[name] = each
    return list(named.values())


def _completed(
    utterances: list[Utterance], found: _Found, speakers: StrPath | None, *, replaces: bool, cut: bool
) -> list[Utterance]:
    if replaces:
        utterances = [replace(utterance, words=None) for utterance in utterances]
    utterances = [each for pair in zip(utterances, found, strict=True) for each in annotated(*pair, cut=cut)]
    if speakers is None:
        return utterances
    table = find_speakers(speakers, {utterance.name: utterance.path for utterance in utterances})
    return [replace(utterance, speaker=table[utterance.name]) for utterance in utterances]


def _from_label_files(utterances: list[Utterance], skipped: Iterable[Path] = ()) -> _Found:
    """From the file of the same name beside each recording."""
    wanted = {u.path for u in utterances if u.words is None}.difference(skipped)
    labels = {folder: formats.label_files(Listing.of(folder).files) for folder in {p.parent for p in wanted}}
    return [
        _read_label_file(file, each.name)
        if each.words is None and each.path in wanted and (file := labels[each.path.parent].get(each.name))
        else []
        for each in utterances
    ]


def _read_label_file(file: Path, name: str) -> list[Transcript]:
    """A damaged file costs its own utterance the transcript, and doesn't stop the rest."""
    try:
        recordings = by_recording(formats.read_single(file))
    except InputError as error:
        log.warning("%s", error)
        return []
    return recordings.popitem()[1] if len(recordings) == 1 else recordings.get(name, [])


def _transcripts_beside(path: Path) -> Path | None:
    """The one file that plainly holds the transcripts of a list or folder."""
    found = [file for file in transcript_files(path if path.is_dir() else path.parent) if file != path]
    found = [file for file in found if name_of(file) == name_of(path)] or found
    return found[0] if len(found) == 1 else None


def _holds_results(file: Path, corpus: Path) -> bool:
    """Whether a transcript file is likely an earlier result: HTK names the entries of those `.rec`."""
    if suffix_of(file) == ".mlf":
        return b'.rec"' in next(files.read_chunks(file, 1 << 12), b"")
    return suffix_of(file) == ".trn" and not corpus.is_dir() and name_of(file) != name_of(corpus)


def _from_source(
    source: Path, own: list[Utterance], named: list[Utterance], in_order: bool = False
) -> _Found:
    """From a file or folder that the user gave.

    Text without names is the transcript of a lone recording, or has a line for each file of a list.
    """
    is_text = source.is_file() and formats.format_of(source) is formats.FORMATS["named"]
    if is_text and (len(own) == 1 or in_order) and not has_names(files.read_text(source)):
        lines = [line.split() for _, line in files.read_lines(source)]
        if not {line[0].strip('"') for line in lines} & {
            each.name.split()[0] for each in named if each.name.strip()
        }:
            if len(own) == 1:
                return [read_label_file(source)]
            if len(lines) == len(own):
                return [[untimed(each.name, words)] for each, words in zip(named, lines, strict=True)]
    if len(own) == 1 and source.is_file() and formats.holds_one_recording(source):
        return [formats.read_single(source)]
    if not any(found := _look_up(source, own, named)):
        raise InputError(f"this has no transcript for any of the utterances, such as {named[0].name}", source)
    return found


def _look_up(source: Path, own: list[Utterance], named: list[Utterance]) -> _Found:
    """`own` has each utterance under its file's name, which an MLF's patterns match with the folder."""
    pairs = zip(own, named, strict=True)
    if suffix_of(source) == ".mlf":
        mlf = Mlf(source)
        return [
            (a is not b and mlf.find(b.name, a.path.parent)) or mlf.find(a.name, a.path.parent)
            for a, b in pairs
        ]
    transcripts = (
        formats.read_label_folder(source) if source.is_dir() else formats.read_transcript_file(source)
    )
    by_name, turns = formats.firsts(transcripts), by_recording(transcripts)
    return [
        [by_name[name]]
        if (name := b.name if b.name in by_name else f"{a.path.parent.name}/{a.name}") in by_name
        else turns.get(b.name, [])
        for a, b in pairs
    ]
