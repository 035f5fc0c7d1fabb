"""A stretch of recorded speech, and groupings of those by speaker."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree
from wfst_asr.corpus.transcripts.transcript import Turn
from wfst_asr.features import audio, kaldi_matrices


@dataclass(frozen=True)
class Utterance:
    """An audio or feature file, or a part of one. Without speaker information, `speaker` is `name`."""

    name: str
    path: Path
    speaker: str
    words: tuple[str, ...] | None = None
    """The transcript; None if there is none, and empty if nothing is said."""
    start: float | None = None
    """Seconds from the start of the recording."""
    end: float | None = None
    channel: int | None = None
    """Counted from 0; None mixes all channels."""
    first_frame: int | None = None
    """With `last_frame`, a list's `name=file[first,last]`: frames of features, or samples of audio."""
    last_frame: int | None = None
    turn: Turn | None = field(default=None, compare=False)
    """Its recording's name and channel, for writing results. It is not stored with the utterance."""

    @property
    def file(self) -> Path:
        """The file on disk. It differs from `path` for Kaldi's `archive:offset`."""
        return (
            kaldi_matrices.parse_place(self.path).file
            if kaldi_matrices.is_in_archive(self.path)
            else self.path
        )

    def times(self, raw: audio.RawFormat | None = None) -> tuple[float | None, float | None]:
        """The start and end in seconds. For a list's range, this reads the file's header."""
        if self.first_frame is None and self.last_frame is None:
            return self.start, self.end
        return audio.range_times(self.path, self.first_frame, self.last_frame, raw=raw)

    def to_tree(self) -> Tree:
        return {
            **{name: value for name, value in vars(self).items() if name != "turn"},
            "path": str(self.path),
            "words": None if self.words is None else list(self.words),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Utterance:
        words = None if tree["words"] is None else tuple(tree["words"])
        return cls(**{**tree, "path": Path(tree["path"]), "words": words})


def by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Each speaker's utterances, in the order given."""
    groups: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault(utterance.speaker, []).append(utterance)
    return groups


def hold_out(
    utterances: Sequence[Utterance], fraction: float, *, seed: int = 0
) -> tuple[list[Utterance], list[Utterance]]:
    """Split into (kept, held out), with about `fraction` of the utterances held out and neither part empty.

    Whole speakers are held out, unless that would take over twice the share asked for. The choice
    depends on the names and the seed alone, and both parts keep the order given.
    """
    if not 0 < fraction < 1:
        raise WfstAsrError(f"the share to hold out must lie between 0 and 1, not {fraction}")
    if len(utterances) < 2:
        raise WfstAsrError("holding out some utterances needs at least two of them")
    wanted = min(max(1, round(fraction * len(utterances))), len(utterances) - 1)
    most = min(2 * wanted, (wanted + len(utterances)) // 2)
    generator = random.Random(seed)
    groups = [group for _, group in sorted(by_speaker(utterances).items())]
    generator.shuffle(groups)
    held: set[str] = set()
    for group in groups:
        size = len(held) + len(group)
        if size <= most and (not held or abs(size - wanted) < abs(len(held) - wanted)):
            held.update(utterance.name for utterance in group)
    if 2 * len(held) < wanted:
        held = set(generator.sample(sorted(utterance.name for utterance in utterances), wanted))
    return [u for u in utterances if u.name not in held], [u for u in utterances if u.name in held]
