"""Finding a stage's folder, which stands for all that the stage's results depend on."""

import inspect
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.guard import will_read
from wfst_asr.experiment.job import RECORD, Job, read_record
from wfst_asr.experiment.reuse.file_hashes import FileHashes
from wfst_asr.experiment.stage import Stage


class StageFolders:
    """Finds the folder of a stage. A new one is named for a hash of the stage's inputs and options.

    That hash changes when a release adds an option, so a finished folder is also found by its record,
    which lists every value that was used, defaults included. An option that the record lacks counts as
    left at its default. If a default has changed since, the record no longer matches, unless
    `Stage.as_recorded` allows for that.
    """

    def __init__(self, out: Path) -> None:
        self._stages = out / "stages"
        self._finished: dict[str, dict[Path, dict[str, Any]]] = defaultdict(dict)
        """The options of each folder, by the hash of its inputs."""
        for path in sorted(self._stages.glob(f"[!.]*/{RECORD}")):
            with suppress(InputError):  # A stage with a damaged record runs again if it is wanted.
                record = read_record(path.parent)
                self._finished[str(record["inputs"])][path.parent] = record["options"]

    def find(self, stage: Stage, name: str, inputs: str) -> Path:
        """The folder that has the stage's results, or else the one to write them in."""
        key = storage.fingerprint([inputs, stage.deciding_options()])
        folder, candidates = self._stages / f"{name}-{key[:16]}", self._finished[inputs]
        if folder in candidates:
            return folder
        return next((path for path, options in candidates.items() if _agrees(stage, options)), folder)


def inputs_hash(stage: Stage, job: Job, hashes: FileHashes) -> str:
    """A hash of all that a stage depends on, options aside. A change here would rerun stored experiments."""
    content = stage.content(job)
    for option, path in stage.paths():
        if not job.find(path).exists():
            where = "" if path.is_absolute() else " in the corpus, beside the recipe or in the working folder"
            raise WfstAsrError(f"{option}: there is no {path}{where}")
    upstream = sorted((role, folder.name) for role, folder in job.sources.items())
    paths = list(stage.files(job))
    will_read(*paths)
    files = hashes.of(paths)
    return storage.fingerprint([job.name, stage.type_name(), content, files, upstream, *_own_code(stage)])


def _agrees(stage: Stage, recorded: dict[str, Any]) -> bool:
    try:
        wanted = stage.as_recorded(recorded).deciding_options()
        return type(stage).model_validate(recorded).deciding_options() == wanted
    except ValidationError, WfstAsrError:
        return False


def _own_code(stage: Stage) -> list[str]:
    """The source of a user's stage classes, so that editing one runs it again."""
    texts = []
    for kind in type(stage).__mro__:
        if issubclass(kind, Stage) and not kind.__module__.startswith("wfst_asr."):
            try:
                texts.append(inspect.getsource(kind))
            except OSError, TypeError:  # Typed at a prompt.
                texts.append(kind.__qualname__)
    return texts
