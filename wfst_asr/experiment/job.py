"""One run of one stage: where it writes, and how it reads what earlier stages made."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.kinds import load_model
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.transform_folders import read_transforms, write_transforms
from wfst_asr.base import storage
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import read_text
from wfst_asr.base.storage import Tree
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.normalize import respell
from wfst_asr.corpus.scoring.error_rates import Score, score
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.recognizer.language import Language
from wfst_asr.recognizer.passes.interface import Audio
from wfst_asr.statistics.speech import Speech

FORMAT_VERSION = 1
"""The version of an experiment's folder, and of the files in it that have no format of their own."""
RECORD = "stage.json"
"""A stage's record is written last, so a folder without it is unfinished."""
_RECORD_FIELDS = {
    "name",
    "type",
    "makes",
    "options",
    "inputs",
    "sources",
    "cpu_seconds",
    "wall_seconds",
    "figures",
}


class Sets(NamedTuple):
    """A corpus as the experiment uses it. `test` may be empty."""

    train: list[Utterance]
    dev: list[Utterance]
    test: list[Utterance]
    equivalent: list[list[str]]
    """Words that are scored as one."""
    recordings: Mapping[str, list[str]] = {}
    """For each spliced utterance, the recording that each word came from."""

    def save(self, folder: Path) -> None:
        sets = {name: [utterance.to_tree() for utterance in getattr(self, name)] for name in self._fields[:3]}
        rest = {"equivalent": self.equivalent, "recordings": list(self.recordings.items())}
        storage.save(folder / "corpus", "corpus", FORMAT_VERSION, sets | rest)

    @classmethod
    def load(cls, folder: Path) -> Sets:
        def build(tree: Tree) -> Sets:
            train, dev, test = (list(map(Utterance.from_tree, tree[name])) for name in cls._fields[:3])
            return cls(train, dev, test, tree["equivalent"], dict(tree["recordings"]))

        return storage.load(folder / "corpus", "corpus", FORMAT_VERSION, build)

    @property
    def evaluated(self) -> tuple[str, ...]:
        """The sets to recognize. The last is the one that is reported."""
        return ("dev", "test") if self.test else ("dev",)

    def score(self, name: str, hypotheses: Mapping[str, tuple[str, ...]]) -> Score:
        utterances: list[Utterance] = getattr(self, name)
        references = {utterance.name: utterance.words or () for utterance in utterances}
        speakers = {utterance.name: utterance.speaker for utterance in utterances}
        return score(references, hypotheses, equivalent=self.equivalent, speakers=speakers)

    def figures(self, name: str, hypotheses: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
        """The error counts and, for spliced strings, the recordings that were ever substituted or deleted."""
        result = self.score(name, hypotheses)
        if not self.recordings:
            return result.figures()
        heard: dict[str, bool] = {}
        for string, scored in result.utterances.items():
            kinds = [pair.kind for pair in scored.alignment if pair.kind != "I"]
            for recording, kind in zip(self.recordings[string], kinds, strict=False):
                heard[recording] = heard.get(recording, True) and kind == "C"
        missed = sorted(recording for recording, always in heard.items() if not always)
        return result.figures() | {
            "recordings": len(heard),
            "recordings_missed": len(missed),
            "missed": missed,
        }


@dataclass(frozen=True)
class TrainedSystem:
    """What a training stage makes."""

    model: Model
    lexicon: Lexicon
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    """The transforms of the training speakers, if the model is speaker-adaptive."""
    unadapted: Model | None = None
    """For a speaker-adaptive model, one of the same tying that needs no transform."""

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model")
        save_lexicon(self.lexicon, folder)
        if self.transforms:
            write_transforms(self.transforms, folder / "transforms")
        if self.unadapted:
            self.unadapted.save(folder / "unadapted-model")

    @classmethod
    def load(cls, folder: Path) -> TrainedSystem:
        model = require_gaussians(load_model(folder / "model"), "this stage")
        transforms, unadapted = folder / "transforms", folder / "unadapted-model"
        return cls(
            model,
            load_lexicon(folder),
            dict(read_transforms([transforms], model)) if transforms.exists() else {},
            Model.load(unadapted) if unadapted.exists() else None,
        )


def save_lexicon(lexicon: Lexicon, folder: Path) -> None:
    storage.save(folder / "lexicon", "lexicon", FORMAT_VERSION, lexicon.to_tree())


def load_lexicon(folder: Path) -> Lexicon:
    return storage.load(folder / "lexicon", "lexicon", FORMAT_VERSION, Lexicon.from_tree)


class LaterVersionError(InputError):
    """An experiment that this version can't read, and so must not take for a damaged one."""


def check_version(stored: Mapping[str, Any], folder: Path) -> None:
    if stored["version"] > FORMAT_VERSION:
        raise LaterVersionError("a later version of wfst-asr made this experiment; upgrade", folder)


def read_record(folder: Path) -> dict[str, Any]:
    """A finished stage's name, type, options, sources, times and figures."""
    try:
        record = json.loads(read_text(folder / RECORD))
        check_version(record, folder)
        storage.require(record.keys() >= _RECORD_FIELDS, "fields are missing")
    except ValueError, LookupError, TypeError:
        raise InputError("the record is damaged; run the recipe again", folder / RECORD) from None
    return record


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path
    sources: Mapping[str, Path]
    """The folder of the stage behind each role, and of each stage that the options name."""
    corpus_folder: Path | None
    recipe_folder: Path
    cache: Path
    """The folder for what any stage can make again: graphs, and the features of the evaluation sets."""
    inherited_folders: tuple[Path, ...] = ()
    """The folders of the recipes that this one extends."""
    memory: dict[str, Any] = field(default_factory=dict)
    """A stage may keep here what it reads for `content`, so that `run` need not read it again."""

    def find(self, path: Path) -> Path:
        """A recipe's path: looked for in the corpus, then beside the recipe, then in the working folder."""
        places = [
            folder / os.path.expanduser(path)  # noqa: PTH111  Path's own fails on an unknown user.
            for folder in (self.corpus_folder, self.recipe_folder, *self.inherited_folders, Path())
            if folder
        ]
        return next((place for place in places if place.exists()), places[0]).absolute()

    def find_all(self, paths: Path | list[Path]) -> list[Path]:
        return [self.find(path) for path in (paths if isinstance(paths, list) else [paths])]

    def sets(self) -> Sets:
        return Sets.load(self.sources["corpus"])

    def lexicon(self) -> Lexicon:
        return load_lexicon(self.sources["lexicon"])

    def language(self) -> Language:
        path = self.sources["lm"] / "lm"
        return Grammar.load(path) if storage.kind_of(path) == "grammar" else NgramModel.load(path)

    def system(self) -> TrainedSystem:
        return TrainedSystem.load(self.sources["system"])

    def recognizing(self, *, adapted: bool) -> tuple[AcousticModel, Lexicon]:
        """The system's model, of any kind, and its lexicon. `adapted` says that speakers have transforms."""
        folder = self.sources["system"]
        plain = not adapted and (folder / "unadapted-model").exists()
        return load_model(folder / ("unadapted-model" if plain else "model")), load_lexicon(folder)

    def speech(self, lexicon: Lexicon, transforms: Mapping[str, Transform] | None = None) -> Speech:
        """The training data, with its words spelled as in the lexicon."""
        features = FeatureSet.open(self.sources["features"])
        words = {
            each.name: each.words for each in respell(features.utterances, lexicon) if each.words is not None
        }
        return Speech(features, lexicon, transforms or {}, words)

    def audio(self, name: str) -> Audio:
        """The set "train", "dev" or "test"."""
        return Audio(getattr(self.sets(), name), self.cache / f"{self.sources['corpus'].name}-{name}")

    def reading(self, **sources: Path) -> Job:
        """The same job with other stages behind some roles."""
        return replace(self, sources={**self.sources, **sources})
