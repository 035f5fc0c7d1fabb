"""The stage that makes a corpus of connected words from recordings of single ones."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from pydantic import Field

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.splicing import splice_strings
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.job import Job, Sets
from wfst_asr.experiment.stage import Figures
from wfst_asr.experiment.stages.data import CorpusStage


class SplicedStage(CorpusStage):
    """Splices each set's recordings into strings. Results also count the distinct recordings missed.

    Without `dev`, the share `hold_out` of each speaker's takes of each word is held out to tune on.
    """

    type = "spliced"

    shortest: int = Field(1, ge=1)
    """The fewest recordings in a string."""
    longest: int = Field(7, ge=1)
    """The most recordings in a string."""
    train_repeats: int = Field(1, ge=1, le=100)
    """How many strings each training recording is in."""
    repeats: int = Field(10, ge=1, le=100)
    """The same for the development and test sets."""
    seed: int = 0
    """Picks the strings."""
    hold_out_speaker: str | None = None
    """Test on this speaker alone, and train and tune on the others."""

    def deciding_options(self) -> dict[str, Any]:
        own = self.model_dump(mode="json", exclude=set(CorpusStage.model_fields))
        return super().deciding_options() | own

    def refresh(self, job: Job) -> None:
        """The strings lie in the stage's folder, and move with the experiment."""
        sets = Sets.load(job.folder)
        train, dev, test = (
            [
                replace(each, path=job.folder.joinpath(name, *each.path.parts[-2:]))
                for each in getattr(sets, name)
            ]
            for name in ("train", "dev", "test")
        )
        if (moved := sets._replace(train=train, dev=dev, test=test)) != sets:
            moved.save(job.folder)

    def run(self, job: Job) -> Figures:
        sets, strings, recordings = self.read(job), {}, {}
        for name in ("train", "dev", "test"):
            words = {each.name: each.words or () for each in getattr(sets, name)}
            strings[name], sources = splice_strings(
                getattr(sets, name),
                job.folder / name,
                repeats=self.train_repeats if name == "train" else self.repeats,
                shortest=self.shortest,
                longest=self.longest,
                seed=self.seed,
                prefix=f"{name}-",
            )
            for string, parts in sources.items():
                recordings[string] = [part for part in parts for _ in words[part]]
        Sets(**strings, equivalent=self.equivalent, recordings=recordings).save(job.folder)
        return {"utterances": {name: len(part) for name, part in strings.items()}}

    def read(self, job: Job) -> Sets:
        """The recordings of each set."""
        train, dev, test, *_ = self.parted(job, _hold_out_takes)
        if (speaker := self.hold_out_speaker) is not None:
            known = sorted({each.speaker for each in test})
            if speaker not in known:
                raise WfstAsrError(f"the test set has no speaker {speaker}; it has {', '.join(known)}")
            train, dev = ([each for each in part if each.speaker != speaker] for part in (train, dev))
            test = [each for each in test if each.speaker == speaker]
        if not (train and dev):
            raise WfstAsrError("too few recordings are left to train and tune on")
        return Sets(train, dev, test, self.equivalent)


def _hold_out_takes(recordings: list[Utterance], share: float) -> tuple[list[Utterance], list[Utterance]]:
    """Takes recorded in a row sound alike, so a run of them is held out: the first, by their numbers."""
    takes = defaultdict(list)
    for recording in sorted(recordings, key=lambda each: (len(each.name), each.name)):
        takes[recording.speaker, recording.words].append(recording.name)
    held = {name for names in takes.values() for name in names[: round(share * len(names))]}
    return [r for r in recordings if r.name not in held], [r for r in recordings if r.name in held]
