"""The stages that bring in the corpus, the lexicon and the features."""

import glob
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.inputs import as_spoken, read_as_written
from wfst_asr.corpus.names import name_prefix
from wfst_asr.corpus.normalize import case_folder, respell, split_characters
from wfst_asr.corpus.utterance import Utterance, hold_out
from wfst_asr.experiment.job import Job, Sets, save_lexicon
from wfst_asr.experiment.spelling import spelled_lexicon
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import front_end_from_config, read_config
from wfst_asr.language.g2p.model import G2p
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.ngram.text import read_sentences

log = logging.getLogger(__name__)


class CorpusStage(Stage):
    """Reads the training, development and test sets. Each is one or more subsets or folders of the corpus."""

    type = "corpus"
    makes = ("corpus",)

    train: str | list[str] = "train"
    """What models are trained on; "." is the whole corpus."""
    dev: str | list[str] = []
    """What settings are tuned on. By default, speakers held out of the training set."""
    test: str | list[str] = []
    """What is reported. By default, the development set."""
    extra_test: str = Field("", pattern="^([^/].*)?$")
    """Without `test`: a set to report beside the development set, if the corpus has it."""
    hold_out: float = Field(0.1, gt=0, lt=1)
    """The share of the training set to hold out if there is no `dev`."""
    hold_out_test: float = Field(0.0, ge=0, lt=1)
    """The share of the training set to hold out first if there is no `test`."""
    speakers: str | None = None
    """A table or an HTK mask, where the layout doesn't give speakers."""
    speaker_in_name: bool = False
    """An utterance's speaker is its name up to the first `-` or `_`."""
    folder_in_name: bool = False
    """Put each file's folders before its name, for names that repeat from one set to another."""
    transcripts: str | None = None
    """A file of transcripts, or a folder of label files, in place of the layout's transcripts."""
    characters: bool = False
    """Make a word of each character of scripts without spaces, such as Chinese, Japanese and Thai."""
    exclude: list[str] = []
    """The names of utterances to leave out."""
    allow_overlap: bool = False
    """Allow evaluation utterances that are also trained on. Their figures are then labelled."""
    equivalent: list[list[str]] = []
    """Words that are scored as one."""
    published: str = ""
    """Where to get the corpus, for the message that says that it is missing."""

    def deciding_options(self) -> dict[str, Any]:
        """The others only pick the utterances, which `content` has."""
        return self.model_dump(mode="json", include={"equivalent"})

    def content(self, job: Job) -> Any:
        """Files are numbered, not named, so that the corpus can move."""
        numbers: dict[Path, int] = {}

        def described(utterance: Utterance) -> list[tuple[str, Any]]:
            tree = utterance.to_tree() | {"path": numbers.setdefault(utterance.path, len(numbers))}
            return sorted((name, value) for name, value in tree.items() if value is not None)

        return [list(map(described, part)) for part in self.read(job)[:3]]

    def refresh(self, job: Job) -> None:
        if (sets := self.read(job)) != Sets.load(job.folder):
            sets.save(job.folder)

    def files(self, job: Job) -> Iterator[Path]:
        return iter(dict.fromkeys(utterance.file for part in self.read(job)[:3] for utterance in part))

    def run(self, job: Job) -> Figures:
        sets = self.read(job)
        sets.save(job.folder)
        return {"utterances": {name: len(getattr(sets, name)) for name in ("train", "dev", "test")}}

    def read(self, job: Job) -> Sets:
        if self.type not in job.memory:
            job.memory[self.type] = self.parted(job, hold_out)
        return job.memory[self.type]

    def parted(self, job: Job, split: Callable[[list[Utterance], float], tuple[Any, Any]]) -> Sets:
        """The three sets. `split` takes a share of the training set for each that has to be held out."""
        train, dev, test = (self.subsets(job, names) for names in self.set_names(job))
        if not test and self.hold_out_test:
            train, test = split(train, self.hold_out_test)
        if not dev:
            train, dev = split(train, self.hold_out)
        return Sets(train, dev, test, self.equivalent)

    @property
    def reports_dev(self) -> bool:
        """Whether the development set gives the main figures, and any test set is the extra one."""
        return bool(self.extra_test) and not (self.test or self.hold_out_test)

    def set_names(self, job: Job) -> tuple[str | list[str], ...]:
        """What the training, development and test sets are read from."""
        if self.reports_dev and (folder := job.corpus_folder):
            # As with the other sets, an archive may have put it one or two folders down.
            for levels in ("", "*/", "*/*/"):
                for path in sorted(folder.glob(levels + glob.escape(self.extra_test))):
                    return self.train, self.dev, str(path)
        return self.train, self.dev, self.test

    def subsets(self, job: Job, names: str | list[str]) -> list[Utterance]:
        where = f"; it is published at {self.published}" if self.published else ""
        folder = job.corpus_folder
        if folder is None or not folder.exists():
            raise WfstAsrError(
                (f"there is no corpus at {folder}" if folder else "give the corpus with --corpus") + where
            )
        speakers = self.speakers and (
            self.speakers if "%" in self.speakers else job.find(Path(self.speakers))
        )
        transcripts = job.find(Path(self.transcripts)) if self.transcripts else None

        def read(path: Path, subset: str | None = None) -> list[Utterance]:
            names_from = folder if self.folder_in_name else None
            return as_spoken(read_as_written(path, subset, transcripts, speakers, names_from))

        utterances, excluded = [], set(self.exclude)
        for name in [names] if isinstance(names, str) else names:
            path = job.find(Path(name))
            try:
                found = (
                    read(path) if path.exists() and path.is_relative_to(folder) else read(folder, subset=name)
                )
            except WfstAsrError as error:
                # The corpus's own subset comes before a folder of that name that happens to lie elsewhere.
                if path.is_relative_to(folder) or not path.exists():
                    raise WfstAsrError(f"{error}" + ("" if path.exists() else where)) from None
                found = read(path)
            untranscribed = [each.name for each in found if each.words is None and each.name not in excluded]
            found = [each for each in found if each.words is not None and each.name not in excluded]
            if not found:
                raise WfstAsrError(
                    f"{path if path.exists() else name} has no transcripts; "
                    "put NAME.txt beside each NAME.wav, or name a file of `transcripts`"
                )
            if untranscribed and job.memory.get(f"untranscribed {name}") is None:
                job.memory[f"untranscribed {name}"] = untranscribed  # A set may be read several times.
                listed = ", ".join(untranscribed[:20])
                log.warning(
                    "leaving out utterances without a transcript (%d): %s", len(untranscribed), listed
                )
            utterances += found
        if self.speaker_in_name:
            utterances = [replace(each, speaker=name_prefix(each.name)) for each in utterances]
        if self.characters:
            utterances = [replace(each, words=split_characters(each.words or ())) for each in utterances]
        if repeated := [
            name for name, count in Counter(each.name for each in utterances).items() if count > 1
        ]:
            raise WfstAsrError(f"more than one utterance in {', '.join(names)} is named {repeated[0]}")
        return utterances


class LexiconStage(Stage):
    """Reads dictionaries, or spells the training words."""

    type = "lexicon"
    makes = ("lexicon",)

    file: Path | list[Path] = []
    """Dictionaries in the form of HTK, CMUdict, Sphinx or Kaldi."""
    missing: Literal["garbage", "g2p", "letters", "whole-word"] = "garbage"
    """What training words without an entry get: the garbage model, a guessed pronunciation, their letters as
    phones, or a model each."""
    text: Path | list[Path] = []
    """LM text whose words get entries in the same way, so that an LM can use them."""

    def roles(self) -> tuple[str, ...]:
        return () if self.missing == "garbage" else ("corpus",)

    def run(self, job: Job) -> Figures:
        paths, texts = (job.find_all(option) for option in (self.file, self.text))
        if texts and self.missing == "garbage":
            raise WfstAsrError('`text` needs a way to make entries: set `missing` to "g2p" or "letters"')
        if not paths and self.missing in ("garbage", "g2p"):
            raise WfstAsrError('give a dictionary as `file`, or set `missing` to "letters" or "whole-word"')
        lexicon = read_dictionary(*paths) if paths else Lexicon()
        if self.missing != "garbage":
            spoken = Counter(word for each in respell(job.sets().train, lexicon) for word in each.words or ())
            if texts:
                written = read_sentences(texts, known=lexicon)
                counts = np.bincount(written.ids[written.ids >= 0], minlength=len(written.words))
                spoken.update(dict(zip(written.words, counts.tolist(), strict=True)))
            # "The" at the start of a sentence is no word of its own: each takes its commonest spelling.
            fold = case_folder(spoken)
            commonest = {
                fold(word): word for word, _ in reversed(spoken.most_common()) if word not in lexicon
            }
            words = sorted(commonest.values())
            if self.missing == "g2p":
                lexicon |= G2p.train(lexicon).pronounce(words) if words else Lexicon()
            else:
                lexicon |= (
                    spelled_lexicon(words) if self.missing == "letters" else Lexicon.of_whole_words(words)
                )
        save_lexicon(lexicon, job.folder)
        return {"words": len(lexicon), "phones": len(lexicon.phones)}


class FeatureStage(Stage):
    """Computes the training set's static features."""

    type = "features"
    needs = ("corpus",)
    makes = ("features",)

    front_end: dict[str, Any] = {}
    """Fields of `FrontEnd`."""
    config: Path | None = None
    """An HTK config to start from."""
    speeds: list[float] = [1.0]
    """Train on a copy of the audio at each of these speeds."""

    @field_validator("front_end")
    @classmethod
    def _known(cls, settings: dict[str, Any]) -> dict[str, Any]:
        FrontEnd.from_tree(settings)
        return settings

    def deciding_options(self) -> dict[str, Any]:
        """Without a config, which has HTK's defaults, those of `FrontEnd` count too."""
        whole = {} if self.config else FrontEnd.from_tree(self.front_end).to_tree()
        return super().deciding_options() | {"front_end": self.front_end | whole}

    def run(self, job: Job) -> Figures:
        front_end = front_end_from_config(read_config(job.find(self.config))) if self.config else FrontEnd()
        features = FeatureSet.extract(
            job.sets().train, front_end.replace(**self.front_end), job.folder, speeds=self.speeds
        )
        if not features.utterances:
            raise WfstAsrError(f"no training utterance has features; {next(iter(features.failed.values()))}")
        return {"frames": sum(map(features.frame_count, features.utterances)), "failed": features.failed}
