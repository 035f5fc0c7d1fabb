"""Transcripts as JSON, with all that they hold and times in seconds."""

import json
import math
from collections.abc import Iterable
from typing import Any

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.labels import untimed
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript

_SCORES = ("score", "acoustic", "lm", "pronunciation", "confidence")


def to_json(transcript: Transcript) -> dict[str, Any]:
    """A transcript as plain values. A segment lacks the fields that aren't known or finite."""
    scored = any(segment.score is not None for segment in transcript.segments)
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
    }


def _segment_to_json(segment: Segment) -> dict[str, Any]:
    fields: dict[str, Any] = {"label": segment.label}
    for name in ("start", "end", *_SCORES):
        if (value := getattr(segment, name)) is not None and math.isfinite(value):
            fields[name] = float(value) if name in _SCORES else int(value) / TICKS_PER_SECOND
    if segment.variant is not None:
        fields["variant"] = int(segment.variant)
    if segment.silent:
        fields["silent"] = True
    if segment.model is not None:
        fields["model"] = segment.model
    if segment.parts:
        fields["parts"] = [_segment_to_json(part) for part in segment.parts]
    return fields


def format_json(transcripts: Iterable[Transcript]) -> str:
    """An array with one object to a line."""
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
    )


def _segment(item: Any) -> Segment:
    known = {name: value for name, value in _typed(item, dict).items() if value is not None}
    fields: dict[str, Any] = {name: float(known[name]) for name in _SCORES if name in known}
    fields |= {
        name: round(float(known[name]) * TICKS_PER_SECOND) for name in ("start", "end") if name in known
    }
    for name, kind in (("variant", int), ("silent", bool), ("model", str)):
        if name in known:
            fields[name] = _typed(known[name], kind)
    parts = tuple(map(_segment, _typed(known.get("parts", []), list)))
    return Segment(_typed(known["label"], str), parts=parts, **fields)
