"""Transcripts as JSON, with all that they hold and times in seconds."""

import json
import math
from collections.abc import Iterable
from typing import Any, get_args

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.labels import Level, untimed
from wfst_asr.corpus.transcripts.transcript import Flag, Segment, Transcript, Turn, ticks

_SCORES = ("score", "acoustic", "lm", "pronunciation", "confidence")


def to_json(transcript: Transcript) -> dict[str, Any]:
    """A transcript as plain values. A segment lacks the fields that aren't known or finite."""
    scored = any(segment.score is not None for segment in transcript.segments)
    extras: dict[str, Any] = {"written": list(transcript.written)} if transcript.written else {}
    if transcript.turn:
        extras["turn"] = {name: value for name, value in vars(transcript.turn).items() if name != "file"}
    return {
        "name": transcript.name,
        "text": " ".join(transcript.words),
        "words": list(transcript.words),
        "score": float(transcript.score) if scored and math.isfinite(transcript.score) else None,
        "problem": transcript.problem,
        "rejected": bool(transcript.rejected),
        "tags": list(transcript.tags),
        "slots": dict(transcript.slots),
        "segments": [_segment_to_json(segment) for segment in transcript.segments],
    } | extras


def _segment_to_json(segment: Segment) -> dict[str, Any]:
    fields: dict[str, Any] = {"label": segment.label}
    for name in ("start", "end", *_SCORES):
        if (value := getattr(segment, name)) is not None and math.isfinite(value):
            fields[name] = float(value) if name in _SCORES else int(value) / TICKS_PER_SECOND
    if segment.variant is not None:
        fields["variant"] = int(segment.variant)
    if segment.silent:
        fields["silent"] = True
    fields |= {name: value for name in ("model", "flag") if (value := getattr(segment, name)) is not None}
    if segment.parts:
        fields["parts"] = [_segment_to_json(part) for part in segment.parts]
    return fields


def format_json(transcripts: Iterable[Transcript], level: Level | None = None) -> str:
    """An array with one object to a line. It holds every level that the transcripts have."""
    return "[\n" + ",\n".join(json.dumps(to_json(t), ensure_ascii=False) for t in transcripts) + "\n]\n"


def read_json(path: StrPath) -> list[Transcript]:
    """What `format_json` wrote. An object needs only `name`, and `segments` or `text`."""
    try:
        return [_transcript(item) for item in _typed(json.loads(files.read_text(path)), list)]
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", path, error.lineno) from None
    except KeyError as error:
        raise InputError(f"an object lacks the field {error}", path) from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"this is not a list of results: {error}", path) from None


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {str(value)[:40]}")
    return value


def _transcript(item: Any) -> Transcript:
    name = _typed(_typed(item, dict)["name"], str)
    if "segments" in item:
        segments = tuple(map(_segment, _typed(item["segments"], list)))
    else:
        segments = untimed(name, _typed(item["text"], str).split()).segments
    return Transcript(
        name,
        segments,
        None if item.get("problem") is None else _typed(item["problem"], str),
        bool(item.get("rejected")),
        tuple(_typed(tag, str) for tag in _typed(item.get("tags", []), list)),
        {slot: _typed(value, str) for slot, value in _typed(item.get("slots", {}), dict).items()},
        _turn(item["turn"]) if item.get("turn") else None,
        tuple(_typed(token, str) for token in _typed(item.get("written", []), list)),
    )


def _turn(item: Any) -> Turn:
    speaker, end = _typed(item, dict).get("speaker"), item.get("end")
    return Turn(
        _typed(item["recording"], str),
        _typed(item.get("channel", "1"), str),
        None if speaker is None else _typed(speaker, str),
        ticks(float(item.get("start", 0))) / TICKS_PER_SECOND,
        None if end is None else ticks(float(end)) / TICKS_PER_SECOND,
    )


def _segment(item: Any) -> Segment:
    known = {name: value for name, value in _typed(item, dict).items() if value is not None}
    fields: dict[str, Any] = {name: float(known[name]) for name in _SCORES if name in known}
    fields |= {name: ticks(float(known[name])) for name in ("start", "end") if name in known}
    if known.get("flag") in get_args(Flag):
        fields["flag"] = known["flag"]
    for name, kind in (("variant", int), ("silent", bool), ("model", str)):
        if name in known:
            fields[name] = _typed(known[name], kind)
    parts = tuple(map(_segment, _typed(known.get("parts", []), list)))
    return Segment(_typed(known["label"], str), parts=parts, **fields)
