"""The stages that run a recognition pass on the evaluation sets: tuning, scoring and storing it."""

import logging
from dataclasses import asdict
from pathlib import Path

from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.base import storage
from wfst_asr.base.parallel import cpu_seconds
from wfst_asr.base.storage import Tree
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.results import read_transcripts, write_results
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.experiment.job import FORMAT_VERSION, Job, read_record
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stored_lattices import StoredLattices, archive_path
from wfst_asr.experiment.tuning import tune_scales
from wfst_asr.lattice.formats.archive import LatticeArchive
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.recognizer import FORMAT_VERSION as PASS_VERSION
from wfst_asr.recognizer.system import Step, System, pass_from_tree, pass_to_tree, speaker_groups

log = logging.getLogger(__name__)


class PassStage(Stage):
    """A stage that makes a `Pass`, runs it on the development and test sets, and scores it.

    Its folder gets `pass`, and for each set `SET.json`, `SET.lats` and `SET.transforms`.
    Speakers go through in groups, each with its own archive, so that memory doesn't grow with the set.
    """

    makes = ("output",)

    def build(self, job: Job) -> Pass:
        raise NotImplementedError

    def inputs(self, job: Job) -> list[Path]:
        """The folders of the stages whose outputs the pass reads."""
        return [job.sources["output"]] if "output" in job.sources else []

    def tuned(self, job: Job, work: Pass, output: Output) -> Pass:
        """The pass with better settings, given its output on the development set; or itself."""
        return work

    def keeps_lattices(self) -> bool:
        return True

    def is_scored(self) -> bool:
        """Whether the pass has words of its own to report."""
        return True

    def run(self, job: Job) -> Figures:
        work, sets, figures = self.build(job), job.sets(), Figures()
        for name in sets.evaluated:
            audio, inputs = job.audio(name), [load_output(folder, name) for folder in self.inputs(job)]
            output, seconds = self._timed(work, audio, inputs, job.folder, name)
            if name == "dev" and (better := self.tuned(job, work, output)) is not work:
                work = better
                output, seconds = self._timed(work, audio, inputs, job.folder, name)
            _save_output(output, job.folder, name)
            figures.setdefault("pass_seconds", {})[name] = round(seconds, 2)
            figures.setdefault("unreadable", {}).update(audio.failed)
            figures.setdefault("failed", {}).update(_problems(output, name))
            if self.is_scored():
                timing = {"cpu_seconds": round(seconds, 2), "audio_seconds": _audio_seconds(output, *inputs)}
                figures[name] = sets.figures(name, output.words()) | timing
        tree = pass_to_tree(work) | {"inputs": [folder.name for folder in self.inputs(job)]}
        storage.save(job.folder / "pass", "pass", PASS_VERSION, tree)
        return figures | ({"scales": asdict(work.scales)} if work.scales else {})

    def _timed(
        self, work: Pass, audio: Audio, inputs: list[Output], folder: Path, name: str
    ) -> tuple[Output, float]:
        """Run the pass, and store its lattices as they come. Gives the output and the pass's own CPU time."""
        transcripts, transforms = dict[str, Transcript](), dict[str, Transform]()
        seconds, stored, archives = 0.0, dict[str, Path](), 0
        for group in speaker_groups(audio.utterances):
            part, names = audio.subset(group), [utterance.name for utterance in group]
            began = cpu_seconds() - part.cpu_seconds
            output = work.run(part, [_part(each, names) for each in inputs], lattices=self.keeps_lattices())
            seconds += cpu_seconds() - part.cpu_seconds - began
            transcripts |= output.transcripts
            transforms |= output.transforms
            if output.lattices:
                LatticeArchive.write(output.lattices.values(), path := archive_path(folder, name, archives))
                stored, archives = stored | dict.fromkeys(output.lattices, path), archives + 1
            del output
        return Output(transcripts, StoredLattices(stored), transforms), seconds


class TunedStage(PassStage):
    """A pass whose LM scale and word penalty are picked on its development lattices."""

    tune: bool = True
    """Pick the LM scale and word penalty on the development set."""

    def tuned(self, job: Job, work: Pass, output: Output) -> Pass:
        if not self.tune or work.scales is None:
            return work
        sets = job.sets()
        scales = tune_scales(output.lattices, lambda words: sets.score("dev", words).errors, work.scales)
        return work if scales == work.scales else work.with_scales(scales)


def load_output(folder: Path, name: str) -> Output:
    """What a pass stage stored for the set "dev" or "test"."""

    def transforms(tree: Tree) -> dict[str, Transform]:
        return {speaker: Transform.from_tree(entry) for speaker, entry in tree["speakers"]}

    return Output(
        {transcript.name: transcript for transcript in read_transcripts(folder / f"{name}.json")},
        StoredLattices.of_set(folder, name),
        storage.load(folder / f"{name}.transforms", "transforms", FORMAT_VERSION, transforms),
    )


def load_pass(folder: Path) -> tuple[Pass, list[str]]:
    """A pass stage's pass, and the names of the folders that it reads."""
    return storage.load(folder / "pass", "pass", PASS_VERSION, lambda t: (pass_from_tree(t), t["inputs"]))


def load_system(folder: Path) -> System:
    """A pass stage's pass, after all those that it reads."""
    steps: dict[str, Step] = {}

    def add(folder: Path) -> str:
        name = read_record(folder)["name"]
        if name not in steps:
            work, inputs = load_pass(folder)
            step = Step(name, work, tuple(add(folder.parent / Path(other).name) for other in inputs))
            steps[name] = step
        return name

    add(folder)
    return System(tuple(steps.values()))


def _part(output: Output, names: list[str]) -> Output:
    assert isinstance(output.lattices, StoredLattices)
    transcripts = {name: output.transcripts[name] for name in names if name in output.transcripts}
    return Output(transcripts, output.lattices.subset(names), output.transforms)


def _audio_seconds(*outputs: Output) -> float:
    """The length of the audio. A consensus omits the final pause, so each utterance's latest end counts."""
    ends: dict[str, float] = {}
    for output in outputs:
        for name, transcript in output.transcripts.items():
            if transcript.segments:
                ends[name] = max(ends.get(name, 0), transcript.segments[-1].end or 0)
    return sum(ends.values()) / TICKS_PER_SECOND


def _problems(output: Output, name: str) -> dict[str, str]:
    """Why some utterances of a set have no full result. The first few are logged."""
    problems = {each.name: each.problem for each in output.transcripts.values() if each.problem}
    if problems:
        first = "; ".join(f"{utterance}: {cause}" for utterance, cause in list(problems.items())[:5])
        log.warning("%d of the %s set have no full result; %s", len(problems), name, first)
    return problems


def _save_output(output: Output, folder: Path, name: str) -> None:
    write_results(output.transcripts.values(), folder / f"{name}.json")
    speakers = [(speaker, transform.to_tree()) for speaker, transform in output.transforms.items()]
    storage.save(folder / f"{name}.transforms", "transforms", FORMAT_VERSION, {"speakers": speakers})
