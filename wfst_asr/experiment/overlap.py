"""Evaluation utterances that are also trained on, which make error rates look better than they are."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.job import read_record
from wfst_asr.experiment.plan import Task, place
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.reuse.file_hashes import FileHashes
from wfst_asr.experiment.stages.data import CorpusStage

Overlaps = dict[Path, dict[str, int]]
"""For each stage's folder, how many utterances of "dev" and of "test" are in the training data behind it."""


def check_overlaps(
    recipes: Sequence[Recipe], plans: Sequence[Sequence[Task]], hashes: FileHashes
) -> Overlaps:
    """Refuse such utterances, or count them if their corpus stage allows them.

    A recipe may have several corpus stages. A stage's own corpus is compared with the training set of
    every corpus that the stage rests on.
    """
    corpora = {
        task.job.folder: task.stage.read(task.job)
        for task in {task.job.folder: task for tasks in plans for task in tasks}.values()
        if isinstance(task.stage, CorpusStage)
    }

    @cache
    def shared(corpus: Path, name: str, trained: frozenset[Path]) -> list[str]:
        training = [utterance for folder in trained for utterance in corpora[folder].train]
        return trained_on(getattr(corpora[corpus], name), training, hashes)

    overlaps: Overlaps = {}
    for recipe, tasks in zip(recipes, plans, strict=True):
        behind: dict[Path, frozenset[Path]] = {}
        by_folder = {task.job.folder: task for task in tasks}
        for folder, task in by_folder.items():
            sources = task.job.sources
            behind[folder] = frozenset({folder} & corpora.keys()).union(
                *map(behind.__getitem__, sources.values())
            )
            if (corpus := sources.get("corpus", folder)) not in corpora:
                continue
            for name in corpora[corpus].evaluated:
                names = shared(corpus, name, behind[folder])
                overlaps.setdefault(folder, {})[name] = len(names)
                if names and not _is_allowed(by_folder[corpus]):
                    raise WfstAsrError(
                        f"{place(recipe, by_folder[corpus].title)} {len(names)} utterances of the {name} set "
                        f"are also trained on, such as {', '.join(names[:5])}. Its error rates would be too "
                        "low; part the sets, or set `allow_overlap = true` in this stage"
                    )
    return overlaps


def trained_on(
    evaluated: Sequence[Utterance], training: Sequence[Utterance], hashes: FileHashes
) -> list[str]:
    """The names of the evaluated utterances whose audio is in the training set, whatever it is called there.

    Two segments of a recording count as one if they share over half of the shorter. Segments that follow
    each other often share a little.
    """
    by_path = {utterance.path: utterance for utterance in (*evaluated, *training)}
    content = {path: _content(utterance, hashes) for path, utterance in by_path.items()}
    wanted = {content[utterance.path] for utterance in evaluated} - {None}
    recordings = defaultdict(list)
    for utterance in training:
        if content[utterance.path] in wanted:
            recordings[content[utterance.path]].append(utterance)
    spans = {key: np.array([_span(utterance) for utterance in parts]).T for key, parts in recordings.items()}

    def is_trained_on(utterance: Utterance) -> bool:
        if (key := content[utterance.path]) not in recordings:
            return False
        (start, end), (starts, ends) = _span(utterance), spans[key]
        common = np.minimum(end, ends) - np.maximum(start, starts)
        close = np.flatnonzero(2 * common > np.minimum(end - start, ends - starts))
        return any(_is_same_speech(utterance, recordings[key][index]) for index in close)

    return [utterance.name for utterance in evaluated if is_trained_on(utterance)]


def _content(utterance: Utterance, hashes: FileHashes) -> str | None:
    """The hash of its file, with its offset if that is a Kaldi archive. None if the file is missing."""
    (digest,) = hashes.of([file := utterance.file])
    return digest and digest + str(utterance.path).removeprefix(str(file))


def _span(utterance: Utterance) -> tuple[float, float]:
    """In seconds, or for a range in an HTK list in frames. An open end lies beyond any recording's."""
    start = utterance.start or utterance.first_frame or 0
    return start, utterance.end or utterance.last_frame or 1e15


def _is_same_speech(one: Utterance, other: Utterance) -> bool:
    """Of two in equal files. Failed recordings can be equal byte for byte, but have different words."""
    same_channel = one.channel == other.channel or None in (one.channel, other.channel)
    return same_channel and (one.words == other.words or one.file.samefile(other.file))


def _is_allowed(corpus: Task) -> bool:
    """An experiment that was begun before there was such an option may go on."""
    assert isinstance(corpus.stage, CorpusStage)
    if corpus.stage.allow_overlap:
        return True
    try:
        return "allow_overlap" not in read_record(corpus.job.folder)["options"]
    except InputError:
        return False
