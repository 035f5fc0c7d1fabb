"""Working out the stages to run, each with its sources and its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.experiment.job import Job
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.reuse.file_hashes import FileHashes
from wfst_asr.experiment.reuse.stage_folders import StageFolders, inputs_hash
from wfst_asr.experiment.stage import Stage


class Task(NamedTuple):
    """A stage with its place in the experiment."""

    stage: Stage
    job: Job
    inputs: str
    """The hash of what the stage reads."""
    settings: dict[str, Any]
    """In a sweep, the settings that affect this stage or one that it reads."""

    @property
    def title(self) -> str:
        """Its name, and in a sweep its settings: `si(tri.states=300)`."""
        settings = ",".join(f"{key}={_brief(value)}" for key, value in self.settings.items())
        return f"{self.job.name}({settings})" if settings else self.job.name


def plan(
    recipes: Sequence[Recipe], out: Path, hashes: FileHashes, *, corpus: StrPath | None, until: str | None
) -> list[list[Task]]:
    """Each recipe's tasks in order. Missing inputs are found here, before any time is spent."""
    known: dict[tuple[Any, ...], tuple[Job, str]] = {}
    folders, plans = StageFolders(out), []
    for recipe in recipes:
        if until is not None and until not in recipe.stages:
            raise WfstAsrError(f"there is no stage {until}; the stages are {', '.join(recipe.stages)}")
        given = corpus or recipe.corpus
        root, beside = Path(given).resolve() if given else None, Path(recipe.folder)
        inherited = tuple(file.parent for file in recipe.files[1:])
        tasks: dict[str, Task] = {}
        for name, sources in recipe.sources().items():
            stage, earlier = recipe.stages[name], {role: tasks[other] for role, other in sources.items()}
            upstream = {role: task.job.folder for role, task in earlier.items()}
            same = name, repr(stage), root, beside, *upstream.values()  # A sweep reads its corpus only once.
            if same not in known:
                job = Job(name, out, upstream, root, beside, out / "cache", inherited)
                try:
                    inputs = inputs_hash(stage, job, hashes)
                except WfstAsrError as error:
                    raise WfstAsrError(f"{place(recipe, name)} {error}") from None
                known[same] = replace(job, folder=folders.find(stage, name, inputs)), inputs
            settings = {
                key: value
                for key, value in recipe.varied.items()
                if key.split(".")[0] == name or any(key in task.settings for task in earlier.values())
            }
            tasks[name] = Task(stage, *known[same], settings)
            if name == until:
                break
        plans.append(list(tasks.values()))
    return plans


def distinct(plans: Sequence[Sequence[Task]]) -> list[Task]:
    """Each task once: stage by stage, and within a stage in the order of the sweep."""
    tasks: dict[Path, Task] = {}
    for position in range(max(map(len, plans))):
        for own in plans:
            for task in own[position : position + 1]:
                tasks.setdefault(task.job.folder, task)
    return list(tasks.values())


def place(recipe: Recipe, stage: str) -> str:
    """The recipe's file and the stage's name, with which an error's message starts."""
    return f"{recipe.files[0]}: [{stage}]" if recipe.files else f"[{stage}]"


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_brief, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
