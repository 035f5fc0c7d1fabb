"""A stored sequence of passes, run on new audio a group of speakers at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

from wfst_asr.acoustic.gaussian.transform import Transform, check_speakers
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree, require
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.recognizer.batches import recognize_in_batches
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.passes.tags_and_slots import Interpreter
from wfst_asr.recognizer.recognizer import FORMAT_VERSION, Recognizer, Result
from wfst_asr.recognizer.recordings import Cutter, can_cut

PASS_TYPES = {
    "decode": ("decoding", "Decode"),
    "adapt": ("adaptive", "Adapt"),
    "incremental": ("incremental", "IncrementalDecode"),
    "group-decode": ("groups", "GroupDecode"),
    "rescore": ("lattice_passes", "Rescore"),
    "neural-rescore": ("lattice_passes", "NeuralRescore"),
    "consensus": ("lattice_passes", "Consensus"),
    "acoustic-rescore": ("acoustic_rescoring", "AcousticRescore"),
    "mark": ("given_lattices", "AddMarks"),
}
"""Each stored kind's module and class. They are imported when needed, for a quick start."""

_GROUP_UTTERANCES = 500


class Step(NamedTuple):
    name: str
    work: Pass
    inputs: tuple[str, ...] = ()
    """The names of earlier steps."""


@dataclass(frozen=True)
class System:
    """Passes in order. The last one's output is the result."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        names = [step.name for step in self.steps]
        ordered = all(set(step.inputs) <= set(names[:place]) for place, step in enumerate(self.steps))
        require(
            names and ordered and len(set(names)) == len(names), "each step must follow those that it reads"
        )

    @classmethod
    def of(cls, recognizer: Recognizer) -> System:
        """The system of one pass."""
        return cls((Step("decode", Decode(recognizer)),))

    @property
    def first_model(self) -> AcousticModel:
        """The model of the first pass, which `transforms` adapt."""
        return next(iter(self.recognizers.values())).model

    @property
    def recognizers(self) -> dict[str, Recognizer]:
        """Those of the steps that search a whole graph, by name."""
        return {step.name: step.work.recognizer for step in self.steps if isinstance(step.work, Decode)}

    def rejecting(self, threshold: float | None) -> System:
        """The system in which the last search of a whole graph rejects what fits badly; None for never."""
        if not self.recognizers:
            raise WfstAsrError("rejection needs a search of the whole grammar, and not only of lattices")
        name, recognizer = self.recognizers.popitem()
        return System(
            tuple(
                step._replace(work=replace(step.work, recognizer=replace(recognizer, reject=threshold)))
                if step.name == name and isinstance(step.work, Decode)
                else step
                for step in self.steps
            )
        )

    def with_settings(
        self,
        *,
        lm_scale: float | None = None,
        word_penalty: float | None = None,
        pron_scale: float | None = None,
        **beams: float | None,
    ) -> System:
        """The system with these scales in every pass, and these fields of `Beams` in every decoding pass."""

        def changed(work: Pass) -> Pass:
            work = work.with_beams(**{name: value for name, value in beams.items() if value is not None})
            if work.scales is None:
                return work
            return work.with_scales(
                work.scales.changed(lm=lm_scale, word_penalty=word_penalty, pronunciation=pron_scale)
            )

        return System(tuple(step._replace(work=changed(step.work)) for step in self.steps))

    def decode(
        self,
        utterances: Iterable[Utterance],
        *,
        transforms: Mapping[str, Transform] | None = None,
        lattices: bool = False,
        detect_speech: bool = True,
    ) -> Iterator[Result]:
        """A result for each utterance, in the order given within each group of speakers.

        `transforms` adapt the steps that read no other. An utterance that fails has a `problem`.
        Only the speech in audio is decoded, unless `detect_speech` is off. A long recording is decoded in
        pieces, unless a grammar or a given lattice spans it.
        """
        given = list(utterances)
        check_speakers(transforms, (utterance.speaker for utterance in given))
        yield from recognize_in_batches(
            given,
            self.cutter(detect_speech=detect_speech),
            partial(self.results, transforms=transforms, lattices=lattices),
            rejecting=any(each.reject is not None for each in self.recognizers.values()),
            known=list(transforms or ()),
        )

    def cutter(self, *, detect_speech: bool = True) -> Cutter:
        """How it cuts recordings. Given lattices and model marks must account for every frame."""
        if not self.recognizers:
            return Cutter(FrontEnd(), detect_speech=False, divide=False)
        marks = any(step.work.kind == "mark" for step in self.steps)
        divide = all(can_cut(recognizer.language) for recognizer in self.recognizers.values())
        model = self.first_model
        return Cutter(
            model.front_end, detect_speech and not marks, divide, piece_seconds=model.defaults.piece_seconds
        )

    def results(
        self, audio: Audio, *, transforms: Mapping[str, Transform] | None = None, lattices: bool = False
    ) -> dict[str, Result]:
        """What `run` gives for each utterance, by name."""
        output = self.run(audio, transforms=transforms, lattices=lattices)
        kept = output.lattices if lattices else {}
        return {
            each.name: Result(output.transcripts[each.name], kept.get(each.name)) for each in audio.utterances
        }

    def run(
        self, audio: Audio, *, transforms: Mapping[str, Transform] | None = None, lattices: bool = False
    ) -> Output:
        """Run every pass over all the audio."""
        wanted = {name for step in self.steps if step.work.reads_lattices for name in step.inputs}
        outputs: dict[str, Output] = {}
        for step in self.steps:
            inputs = [outputs[name] for name in step.inputs] or [Output({}, transforms=transforms or {})]
            keep = lattices if step is self.steps[-1] else step.name in wanted
            outputs[step.name] = step.work.run(audio, inputs, lattices=keep)
        return self._interpreted(outputs)

    def _interpreted(self, outputs: dict[str, Output]) -> Output:
        """The last output, with what the last search of a whole graph knows and lattices don't hold."""
        names, last = list(outputs), outputs[self.steps[-1].name]
        name, recognizer = self.recognizers.popitem() if self.recognizers else (names[-1], None)
        if recognizer is None or name == names[-1]:
            return last
        grammar = recognizer.language if isinstance(recognizer.language, Grammar) else None
        interpreter = Interpreter(grammar, recognizer.lexicon)
        later = [outputs[each] for each in names[: names.index(name) : -1]]
        transcripts = {
            key: interpreter.interpret(
                outputs[name].transcripts[key],
                (
                    (each.transcripts[key], each.lattices.get(key))
                    for each in later
                    if key in each.transcripts
                ),
            )
            for key in last.transcripts
        }
        return replace(last, transcripts=transcripts)

    def save(self, path: StrPath) -> None:
        """A system that only decodes is stored as its recognizer."""
        if len(self.steps) == 1 and isinstance(self.steps[0].work, Decode):
            self.steps[0].work.recognizer.save(path)
            return
        steps = [{"name": name, "inputs": inputs, **pass_to_tree(work)} for name, work, inputs in self.steps]
        storage.save(path, "system", FORMAT_VERSION, {"steps": steps})

    @classmethod
    def load(cls, path: StrPath) -> System:
        """Open a system, or a recognizer as the system of one pass."""
        if storage.kind_of(path) != "system":
            return cls.of(Recognizer.load(path))

        def build(tree: Tree) -> System:
            return cls(
                tuple(
                    Step(step["name"], pass_from_tree(step), tuple(step["inputs"])) for step in tree["steps"]
                )
            )

        return storage.load(path, "system", FORMAT_VERSION, build)


def pass_to_tree(work: Pass) -> Tree:
    return {"kind": work.kind, "pass": work.to_tree()}


def pass_from_tree(tree: Tree) -> Pass:
    module, name = PASS_TYPES[tree["kind"]]
    return getattr(import_module(f"wfst_asr.recognizer.passes.{module}"), name).from_tree(tree["pass"])


def speaker_groups(utterances: tuple[Utterance, ...]) -> Iterator[list[Utterance]]:
    """Whole speakers, a few hundred utterances at a time, so that the lattices in memory stay few."""
    places = {utterance.name: place for place, utterance in enumerate(utterances)}
    group: list[Utterance] = []
    for own in by_speaker(utterances).values():
        for first in range(0, len(own), 2 * _GROUP_UTTERANCES):
            group += own[first : first + 2 * _GROUP_UTTERANCES]
            if len(group) >= _GROUP_UTTERANCES:
                yield sorted(group, key=lambda utterance: places[utterance.name])
                group = []
    if group:
        yield sorted(group, key=lambda utterance: places[utterance.name])
