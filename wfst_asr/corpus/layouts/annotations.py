"""Corpora that are given by their annotation: an STM file, a TextGrid or subtitles, with audio nearby."""

from dataclasses import replace
from pathlib import Path

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.layouts.folders import AUDIO_SUFFIXES, Listing, by_stem
from wfst_asr.corpus.names import suffix_of
from wfst_asr.corpus.transcripts.files import read_single, renamed
from wfst_asr.corpus.transcripts.transcript import Transcript, by_recording
from wfst_asr.corpus.utterance import Utterance

_CHANNELS = {"1": 0, "A": 0, "2": 1, "B": 1}


def read_file(path: Path) -> list[Utterance] | None:
    """The audio is looked for beside the file, below it, and in the folders beside its own."""
    if suffix_of(path) not in (".stm", ".textgrid", ".srt", ".vtt"):
        return None
    recordings, here = by_recording(read_single(path)), Listing.of(path.parent)
    audio: dict[str, Path] = {}
    for folder in (path.parent, *here.subfolders, *Listing.of(path.parent.parent).subfolders):
        if not recordings.keys() <= audio.keys():
            audio = by_stem(f for f in Listing.of(folder).speech if suffix_of(f) in AUDIO_SUFFIXES) | audio
    if recordings and not recordings.keys() & audio.keys():
        raise InputError(
            f"found no audio for this file, such as {next(iter(recordings))}.wav beside it", path
        )
    return [
        utterance
        for name, turns in recordings.items()
        for utterance in annotated(Utterance(name, audio.get(name, path.parent / f"{name}.wav"), name), turns)
    ]


def annotated(utterance: Utterance, transcripts: list[Transcript], *, cut: bool = True) -> list[Utterance]:
    """The utterance with its words. If the transcripts are turns of its recording, an utterance for each."""
    if not transcripts:
        return [utterance]
    turns = [renamed(each, utterance.name) for each in transcripts if each.place.end is not None]
    if not turns or transcripts[0].name == utterance.name:
        source = (
            transcripts[0].turn and transcripts[0].turn.file and renamed(transcripts[0], utterance.name).turn
        )
        return [replace(utterance, words=transcripts[0].words, turn=utterance.turn or source or None)]
    if not cut:
        return [replace(utterance, words=tuple(word for each in turns for word in each.words))]
    return [_turn_of(utterance, each) for each in turns]


def _turn_of(recording: Utterance, transcript: Transcript) -> Utterance:
    turn = transcript.place
    has_channels = turn.file is not None and suffix_of(turn.file) == ".stm"
    return replace(
        recording,
        name=turn.name,
        speaker=turn.speaker or recording.speaker,
        words=transcript.words,
        start=turn.start,
        end=turn.end,
        channel=_CHANNELS.get(turn.channel.upper()) if has_channels else recording.channel,
        turn=turn,
    )
