"""The utterances that a system's passes work on, with their features."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from wfst_asr.base import storage
from wfst_asr.base.files import StrPath
from wfst_asr.base.parallel import cpu_seconds
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.front_end import FrontEnd


class Audio:
    """Utterances, with the features of each front end computed once and kept in a folder."""

    def __init__(self, utterances: Iterable[Utterance], folder: StrPath) -> None:
        self.utterances = self._all = tuple(utterances)
        self._folder, self._sets, self._lock = Path(folder), dict[str, FeatureSet](), threading.Lock()
        self._front_ends: set[FrontEnd] = set()
        self.cpu_seconds = 0.0
        """The time spent on features, which timings of passes leave out."""

    def features(self, front_end: FrontEnd) -> FeatureSet:
        """Load them with `features.load(utterance, front_end)`: the set may have been made for another."""
        with self._lock:
            made_for = next((each for each in self._front_ends if front_end.same_statics(each)), front_end)
            self._front_ends.add(made_for)
        return self.kept(
            storage.fingerprint(made_for.to_tree()),
            lambda utterances, folder: FeatureSet.extract(utterances, made_for, folder, log_failures=False),
        )

    def kept(self, key: str, make: Callable[[tuple[Utterance, ...], Path], FeatureSet]) -> FeatureSet:
        """The features that `make` stores for some utterances in a folder. It runs once for each key."""
        with self._lock:
            if key not in self._sets:
                began, folder = cpu_seconds(), self._folder / key
                self._sets[key] = FeatureSet.cached(folder, lambda: make(self._all, folder))
                self.cpu_seconds += cpu_seconds() - began
        return self._sets[key].subset(self.utterances)

    @property
    def failed(self) -> dict[str, str]:
        """By name, why some utterances lack the features that have been asked for."""
        return {name: cause for each in self._sets.values() for name, cause in each.failed.items()}

    def subset(self, utterances: Iterable[Utterance]) -> Audio:
        """Some of the utterances, with the features that they have as part of the whole."""
        view = object.__new__(Audio)
        vars(view).update(vars(self), utterances=tuple(utterances))
        return view
