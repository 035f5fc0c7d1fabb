"""Writing results in the format that a file's extension names, and reading any transcripts back."""

import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wfst_asr.base import files, guard
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.inputs import read_as_written
from wfst_asr.corpus.layouts.detection import is_corpus
from wfst_asr.corpus.names import suffix_of
from wfst_asr.corpus.transcripts import files as formats, transcript as records
from wfst_asr.corpus.transcripts.labels import LEVELS, Level, untimed
from wfst_asr.corpus.transcripts.line_formats import format_text
from wfst_asr.corpus.transcripts.transcript import Transcript, TranscriptTimeline, Turn
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import duration

log = logging.getLogger(__name__)


def check_results_path(path: StrPath | None, utterances: Sequence[Utterance] = ()) -> None:
    """Before the work, refuse a path that `write_results` can't write, or whose files are inputs."""
    if path is None:
        return
    if _format_for(path).format_recording and utterances:
        outputs = _recording_files(Path(path), {_turn_of(each).recording for each in utterances}).values()
        sources = {each.turn.file for each in utterances if each.turn and each.turn.file}
        guard.will_write(*outputs, inputs=sources)


def _format_for(path: StrPath) -> formats.TranscriptFormat:
    written = [each for each in formats.FORMATS.values() if each.format or each.format_recording]
    if (found := formats.BY_SUFFIX.get(suffix_of(path))) is None or found not in written:
        raise InputError(
            f"the name must end in one of {', '.join(each.suffixes[0] for each in written)}", path
        )
    if Path(path).is_dir():
        raise InputError("this is a folder; give a file's name", path)
    return found


def write_results(
    transcripts: Iterable[Transcript],
    path: StrPath | None = None,
    *,
    level: Level | None = None,
    utterances: Sequence[Utterance] = (),
    by_recording: bool = False,
) -> None:
    """Write transcripts to a file, or without one print `name words...` lines as they come.

    `level` is the smallest unit to show. By default that is the word, or the phone in a TextGrid; JSON holds
    every level. Transcripts with one name are an N-best list, of which some formats hold only the first.

    `utterances` say where each transcript lies in its recording, who speaks, and how long the audio is.
    TextGrids and subtitles hold a whole recording each, and with several recordings `out.srt` stands for the
    files `out/NAME.srt`. With `by_recording`, the other formats give recordings too, and not utterances.
    """
    check_results_path(path, utterances)
    if level not in (None, *LEVELS):
        raise WfstAsrError(f"the level must be word, phone or state, not {level!r}")
    form = formats.FORMATS["named"] if path is None else _format_for(path)
    if form.format_recording:
        form.format_recording(
            TranscriptTimeline([]), level
        )  # This refuses a level before any result is computed.
    # A CTM names the recording of each transcript that has a turn. So there, unless recordings are asked for,
    # only those utterances get their turns that have no name of their own.
    is_ctm = form is formats.FORMATS["ctm"] and not by_recording
    turns = {
        each.name: _turn_of(each)
        for each in utterances
        if form.format_recording or (each.turn and not (is_ctm and each.name != each.turn.name))
    }
    transcripts = (replace(t, turn=turns[t.name]) if t.name in turns else t for t in transcripts)
    if by_recording or not form.holds_alternatives:
        transcripts = _firsts(list(transcripts))
    if form.format_recording and path is not None:
        timelines = _timelines(transcripts, utterances)
        outputs = _recording_files(Path(path), timelines.keys() | {turn.recording for turn in turns.values()})
        guard.will_write(*outputs.values())
        for name, timeline in timelines.items():
            _write(outputs[name], form.format_recording(timeline, level))
        if len(outputs) != 1:
            log.info("wrote %d files in %s", len(timelines), files.plain_name(path).with_suffix(""))
        return
    transcripts = records.join_channels(transcripts) if by_recording else transcripts
    if path is not None and form.format:
        _write(path, form.format(list(transcripts), level))
        return
    for transcript in transcripts:
        sys.stdout.write(format_text([transcript], level))
        sys.stdout.flush()


def _write(path: StrPath, text: str) -> None:
    files.write_bytes(path, text.encode(errors="backslashreplace"))  # File names need not be UTF-8.


def _turn_of(utterance: Utterance) -> Turn:
    speaker = None if utterance.speaker == utterance.name else utterance.speaker
    return replace(utterance.turn or Turn(utterance.name), speaker=speaker)


def _recording_files(path: Path, recordings: set[str]) -> dict[str, Path]:
    if len(recordings) == 1:
        return dict.fromkeys(recordings, path)
    folder = files.plain_name(path).with_suffix("")
    ending = path.name[len(folder.name) :]
    return {name: folder / (files.file_name(name) + ending) for name in sorted(recordings)}


def _timelines(
    transcripts: Iterable[Transcript], utterances: Sequence[Utterance]
) -> dict[str, TranscriptTimeline]:
    audio = {_turn_of(each).recording: each for each in utterances}
    timelines = {}
    for name, group in records.by_recording(transcripts).items():
        seconds = 0.0
        if utterance := audio.get(name):
            with suppress(WfstAsrError, OSError):  # The result already says what is wrong with the audio.
                is_part = utterance.turn and utterance.start is not None
                seconds = duration(utterance.path, *(() if is_part else utterance.times()))
        timelines[name] = TranscriptTimeline(group, seconds)
    return timelines


def _firsts(transcripts: list[Transcript]) -> list[Transcript]:
    firsts = list(formats.firsts(transcripts).values())
    if len(firsts) < len(transcripts):
        log.warning("this format holds only the first of each N-best list; .mlf and .json hold them all")
    return firsts


def read_transcripts(path: StrPath, *, subset: str | None = None) -> list[Transcript]:
    """The transcripts of a result file, a folder of label files, or a corpus (or its `subset`).

    The alternatives of an N-best list follow each other under one name.
    """
    return read_with_corpus(Path(path), subset)[0]


def read_with_corpus(path: Path, subset: str | None = None) -> tuple[list[Transcript], list[Utterance]]:
    """The transcripts, and the utterances if the path is a corpus."""
    corpus = read_as_written(path, subset) if subset is not None or is_corpus(path) else []
    transcribed = [each for each in corpus if each.words is not None]
    if transcribed:
        return [replace(untimed(u.name, u.words or ()), turn=u.turn) for u in transcribed], corpus
    if corpus and not path.is_dir():
        raise InputError("the corpus has no transcripts", path)
    return formats.read_label_folder(path) if path.is_dir() else formats.read_transcript_file(path), corpus


def read_words(path: StrPath, *, subset: str | None = None) -> dict[str, tuple[str, ...]]:
    """Each utterance's words from anything that `read_transcripts` reads; of an N-best list, the first."""
    return formats.first_words(read_transcripts(path, subset=subset))
