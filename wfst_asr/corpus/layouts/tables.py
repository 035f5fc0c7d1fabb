"""Corpora that a table lists, such as Common Voice's `train.tsv` or a `metadata.csv`."""

import re
from contextlib import suppress
from pathlib import Path

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.layouts.folders import Listing
from wfst_asr.corpus.layouts.lists import listed_file
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.tables import find_heading, read_rows
from wfst_asr.corpus.transcripts.transcript import Turn
from wfst_asr.corpus.utterance import Utterance

_is_part_of_corpus = re.compile(r"metadata|train|dev|test|valid|validation|validated").fullmatch
"""Common Voice's other tables list the clips that were voted down, or that nobody has checked."""


def lists_audio(path: Path) -> bool:
    """Whether a file is a table with a column of audio files."""
    heading = find_heading(path) if suffix_of(path) in (".tsv", ".csv") else None
    return heading is not None and "file" in heading.columns


def read_folder(folder: Listing) -> list[Utterance] | None:
    tables = [path for path in folder.files if _is_part_of_corpus(name_of(path)) and lists_audio(path)]
    return [utterance for path in tables for utterance in read_file(path) or ()] or None


def read_file(path: Path) -> list[Utterance] | None:
    if not lists_audio(path) or not (heading := find_heading(path)):
        return None
    clips = path.with_name("clips") if path.with_name("clips").is_dir() else None
    utterances = []
    for number, row in read_rows(path, heading):
        name, written = row["name"], row.get("file", "")
        is_clip = clips and re.fullmatch(r"[\w.-]+", written)
        file = clips / written if clips and is_clip else listed_file(written, path, number)
        speaker = nfc(row.get("speaker", "")) or None
        words = tuple(nfc(row["text"]).split()) if row.get("text") else None
        if not (row.get("start") or row.get("end")):
            utterances.append(Utterance(name, file, speaker or name, words))
            continue
        start, end = _times(row, path, number)
        turn = Turn(name_of(file) if "name" in heading.columns else name, "1", speaker, start, end, path)
        name = name if "name" in heading.columns else turn.name
        utterances.append(Utterance(name, file, speaker or turn.recording, words, start, end, turn=turn))
    return utterances


def _times(row: dict[str, str], path: Path, number: int) -> tuple[float, float]:
    with suppress(ValueError):
        start, end = (float(row.get(column, "0").replace(",", ".")) for column in ("start", "end"))
        if 0 <= start <= end < 1e9:
            return start, end
    raise InputError("expected a start and a later end, in seconds", path, number)
