"""Praat's TextGrids, with the tiers `words`, `phones` and `states`."""

import logging
from pathlib import Path
from urllib.parse import unquote

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.labels import LEVELS, MARKS, Level, parts_of
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript

log = logging.getLogger(__name__)


def write_textgrids(transcripts: list[Transcript], path: StrPath, level: Level = "word") -> None:
    """Write one utterance to `path`; for several, `out.TextGrid` stands for `out/NAME.TextGrid`."""
    if len(transcripts) == 1:
        _write(transcripts[0], path, level)
        return
    folder = Path(path).with_suffix("")
    for transcript in transcripts:
        _write(transcript, folder / f"{files.file_name(transcript.name)}.TextGrid", level)
    log.info("wrote %d TextGrids in %s", len(transcripts), folder)


def _write(transcript: Transcript, path: StrPath, level: Level) -> None:
    from praatio import textgrid

    # Praat refuses a grid of no length, which an utterance without a result would have.
    duration = (
        max((segment.end or 0 for segment in transcript.segments), default=0) / TICKS_PER_SECOND or 0.01
    )
    grid = textgrid.Textgrid(0, duration)
    segments = list(transcript.segments)
    for tier in LEVELS[: LEVELS.index(level) + 1]:
        if tier != "word":
            segments = [part for segment in segments for part in parts_of(segment, transcript, tier)]
        intervals = []
        reached = 0
        for segment in segments:
            if segment.silent and tier == "word":
                continue
            if segment.start is None or segment.end is None:
                raise WfstAsrError(f"{transcript.name}: the result has no times, which a TextGrid needs")
            start = max(segment.start, reached)  # A tier can't hold overlaps or empty intervals.
            if segment.end > start:
                reached = segment.end
                intervals.append((start / TICKS_PER_SECOND, reached / TICKS_PER_SECOND, segment.label))
        grid.addTier(textgrid.IntervalTier(f"{tier}s", intervals, 0, duration))
    with files.atomic_path(path) as scratch:
        grid.save(str(scratch), "long_textgrid", includeBlankSpaces=True)


def read_textgrid(path: StrPath) -> list[Transcript]:
    """The tier `words`, or else the first interval tier, named for the file's stem."""
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
        tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
        tier = next((tier for tier in tiers if tier.name.lower() in ("words", "word")), tiers[0])
        segments = tuple(
            Segment(
                word, round(start * TICKS_PER_SECOND), round(end * TICKS_PER_SECOND), silent=word in MARKS
            )
            for start, end, label in tier.entries
            for word in label.split()
        )
    except Exception as error:  # praatio raises whatever its parser trips over.
        cause = getattr(error, "strerror", None) or "this is not a TextGrid with an interval tier"
        raise InputError(cause, path) from None
    return [Transcript(unquote(Path(path).stem), segments)]
