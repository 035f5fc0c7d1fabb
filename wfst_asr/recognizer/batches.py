"""Running passes over recordings, a batch at a time, so that scratch files and lattices stay few."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, takewhile
from pathlib import Path

from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.recognizer.joining import join
from wfst_asr.recognizer.recognizer import Result
from wfst_asr.recognizer.recordings import Cutter, Piece, separator_for

Run = Callable[[Audio], dict[str, Result]]
"""Recognizes some pieces, and gives their results by name."""

_BATCH_SIZE, _USUAL_SECONDS = 500, 10.0
"""A batch ends with the speaker who brings it to so many pieces. A longer piece than usual counts as more."""
_GROUP_PIECES = 20
"""So many pieces of a long recording go through the passes together. Six minutes are plenty to adapt on."""


def recognize_in_batches(
    utterances: Sequence[Utterance], cutter: Cutter, run: Run, *, rejecting: bool, known: Sequence[str] = ()
) -> Generator[Result]:
    """Each recording's result, in the order given within each batch.

    A recording without speech has no words, and counts as rejected if the passes are `rejecting`.
    A long one that is its own speaker may hold several voices, so each of its pieces is a speaker too,
    unless that speaker is among the `known`.
    """
    for batch, folder in cut_in_batches(utterances, cutter):
        for recording, pieces in batch:
            if recording.speaker == recording.name and recording.speaker not in known:
                pieces[:] = map(_as_own_speaker, pieces)
        audio = Audio((piece.utterance for _, pieces in batch for piece in pieces), folder)
        short = [pieces[0].utterance for _, pieces in batch if len(pieces) == 1]
        results = run(audio.subset(short)) if short else {}
        for recording, pieces in batch:
            for group in _groups(pieces) if len(pieces) > 1 else ():
                results |= run(audio.subset(piece.utterance for piece in group))
            own = [_restored(results.pop(piece.utterance.name), piece, recording) for piece in pieces]
            if not own:
                yield Result(Transcript(recording.name, rejected=rejecting))
            else:
                yield own[0] if len(own) == 1 else join(recording.name, own)


def cut_in_batches(
    utterances: Sequence[Utterance], cutter: Cutter
) -> Generator[tuple[list[tuple[Utterance, list[Piece]]], Path]]:
    """Batches of recordings with their pieces, each with a scratch folder that lasts until the next."""
    cutter = cutter._replace(separator=separator_for(utterances))
    places = {utterance.name: place for place, utterance in enumerate(utterances)}
    waiting = deque(chain.from_iterable(by_speaker(utterances).values()))
    while waiting:
        with scratch_folder() as folder:
            yield sorted(_next_batch(waiting, cutter, folder), key=lambda each: places[each[0].name]), folder


def _next_batch(
    waiting: deque[Utterance], cutter: Cutter, folder: Path
) -> list[tuple[Utterance, list[Piece]]]:
    """Take and cut whole speakers, unless one has enough for two batches."""
    batch, size = list[tuple[Utterance, list[Piece]]](), 0.0
    while size < 2 * _BATCH_SIZE:
        some = list(islice(waiting, 32))
        if size >= _BATCH_SIZE:
            some = list(takewhile(lambda each: each.speaker == batch[-1][0].speaker, some))
        if not some:
            break
        for pieces in parallel_map(partial(cutter.cut, folder=folder), some, progress="finding speech"):
            batch.append((waiting.popleft(), pieces))
            seconds = ((each.end or 0) - (each.start or 0) for each, _ in pieces)
            size += sum(max(each / _USUAL_SECONDS, 1) for each in seconds)
    return batch


def _as_own_speaker(piece: Piece) -> Piece:
    return piece._replace(utterance=replace(piece.utterance, speaker=piece.utterance.name))


def _groups(pieces: list[Piece]) -> list[list[Piece]]:
    count = -(-len(pieces) // _GROUP_PIECES)
    return [pieces[a:b] for a, b in pairwise(len(pieces) * part // count for part in range(count + 1))]


def _restored(result: Result, piece: Piece, recording: Utterance) -> Result:
    """With the recording's times, and its file named in place of a scratch file."""
    if problem := result.transcript.problem:
        problem = problem.replace(str(piece.utterance.path), str(recording.path))
        result = result._replace(transcript=replace(result.transcript, problem=problem))
    return piece.timeline.restore(result)
