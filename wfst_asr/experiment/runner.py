"""Running a recipe, or a sweep of them. A stage whose folder is finished doesn't run again."""

import json
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath, file_name, flush_to_disk, write_text
from wfst_asr.base.guard import guarded, will_read, will_write
from wfst_asr.base.parallel import cpu_seconds, one_blas_thread
from wfst_asr.experiment.folder import Publisher, locked, remove_stage
from wfst_asr.experiment.job import FORMAT_VERSION, RECORD, read_record
from wfst_asr.experiment.overlap import check_overlaps
from wfst_asr.experiment.plan import Task, place, plan
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.results import PUBLISHED, is_scored, publish
from wfst_asr.experiment.reuse.checksums import find_damage, seal
from wfst_asr.experiment.reuse.file_hashes import FileHashes

log = logging.getLogger(__name__)

_ABOUT_AN_ITEM = re.compile(r"(skipped )?%s: %s")
_WARNINGS_KEPT = 100


def run_recipe(
    recipe: Recipe | Sequence[Recipe],
    *,
    corpus: StrPath | None = None,
    out: StrPath | None = None,
    until: str | None = None,
    scheduler: Any = None,
) -> dict[str, Any]:
    """Run the stages that aren't done, up to `until`, and give what results.json then holds.

    `recipe` may be the list that `sweep` gives. `out` is exp/NAME by default. `scheduler` is the
    address of a Dask scheduler, or a `distributed.Client`.
    """
    recipes = [recipe] if isinstance(recipe, Recipe) else recipe
    out = Path(out or Path("exp") / file_name(recipes[0].name)).absolute()
    with ExitStack() as stack:
        if scheduler is not None:
            from wfst_asr.experiment.cluster import cluster

            stack.enter_context(cluster(scheduler, out / "cache"))
        stack.enter_context(guarded(False))  # A run rewrites its own records.
        stack.enter_context(locked(out))
        stack.enter_context(one_blas_thread())
        publisher = Publisher(out)
        stack.callback(publisher.hashes.save)
        with guarded():
            will_read(*(file for each in recipes for file in each.files))
            plans = plan(recipes, out, publisher.hashes, corpus=corpus, until=until)
            will_write(*map(publisher.path, PUBLISHED))
        overlaps = check_overlaps(recipes, plans, publisher.hashes)
        publisher.hashes.save()  # A run that is killed need not read the corpus again.
        _run_plans(recipes, plans, publisher.hashes)
        return publish(recipes[0].name, plans, overlaps, publisher)


def _run_plans(recipes: Sequence[Recipe], plans: Sequence[Sequence[Task]], hashes: FileHashes) -> None:
    seen = set()
    with _each_once() as warnings:
        for recipe, tasks in zip(recipes, plans, strict=True):
            for task in (task for task in tasks if task.job.folder not in seen):
                seen.add(task.job.folder)
                try:
                    _bring_up_to_date(task, hashes, warnings)
                except WfstAsrError as error:
                    raise WfstAsrError(f"{place(recipe, task.title)} {error}") from None


def _bring_up_to_date(task: Task, hashes: FileHashes, warnings: list[str]) -> None:
    stage, job = task.stage, task.job
    if (job.folder / RECORD).exists():
        if not (damage := find_damage(job.folder, hashes)):
            stage.refresh(job)
            seal(job.folder, hashes)
            log.info("[%s] up to date%s", task.title, _summary(read_record(job.folder)))
            return
        log.warning("[%s] is made again: %s", task.title, damage)
    log.info("[%s] running", task.title)
    remove_stage(job.folder)
    job.folder.mkdir(parents=True)
    warnings.clear()
    began, cpu = time.monotonic(), cpu_seconds()
    figures = stage.run(job) or {}
    record = {
        "version": FORMAT_VERSION,
        "name": job.name,
        "type": stage.type_name(),
        "makes": stage.makes,
        "options": stage.model_dump(mode="json") | stage.deciding_options(),
        "inputs": task.inputs,
        "sources": {role: folder.name for role, folder in job.sources.items()},
        "cpu_seconds": round(cpu_seconds() - cpu, 2),
        "wall_seconds": round(time.monotonic() - began, 2),
        "finished": time.time(),
        "warnings": warnings[:_WARNINGS_KEPT],
        "figures": dict(figures),
    }
    seal(job.folder, hashes)
    write_text(job.folder / RECORD, json.dumps(record, indent=1, default=_plain) + "\n")
    flush_to_disk(job.folder / RECORD, job.folder, job.folder.parent)
    times = record["wall_seconds"], record["cpu_seconds"]
    log.info("[%s] took %.1f s (%.1f CPU-s)%s", task.title, *times, _summary(record))


@contextmanager
def _each_once() -> Iterator[list[str]]:
    """Drop repeated warnings: an utterance that fails in one pass over the data fails in dozens.

    Yields a list, to which each warning that does get through is added.
    """
    seen, kept = set(), []

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        about_item = isinstance(record.args, tuple) and _ABOUT_AN_ITEM.fullmatch(str(record.msg))
        key = str(record.args[0]) if about_item else record.getMessage()  # type: ignore[index]
        if key in seen:
            return False
        seen.add(key)
        kept.append(record.getMessage())
        return True

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("wfst_asr.")]
    for name in names:
        logging.getLogger(name).addFilter(is_new)
    try:
        yield kept
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_new)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _summary(record: dict[str, Any]) -> str:
    figures = record["figures"]
    sizes = [
        f"{figures[name]:,} {name}" for name in ("states", "gaussians") if type(figures.get(name)) is int
    ]
    rates = [
        "{} WER {wer:.2f}% ({errors}/{words})".format(name, **figures[name])
        for name in ("dev", "test")
        if name in figures and is_scored(record)
    ]
    return "".join(f"; {part}" for part in sizes + rates)
