"""The stage that trains a neural network."""

from typing import Self

from pydantic import model_validator

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.pretrained import neural_module
from wfst_asr.experiment.job import Job, save_lexicon
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stages.options import fields_of, options_from
from wfst_asr.experiment.stages.training import align_or_fail
from wfst_asr.training.network.options import Augmentation, NetworkOptions


class NetworkStage(Stage, fields_of(Augmentation), fields_of(NetworkOptions)):  # type: ignore[misc]
    """Trains a network by lattice-free MMI, from the last Gaussian model's alignments.

    It needs the `neural` extra. If it is interrupted, the next run goes on from its last checkpoint.
    """

    type = "network"
    needs = ("corpus", "features", "system")
    makes = ("system",)

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.criterion != "mmi":
            self.refuse_changes("cross_entropy", reason="weighs a regulariser of MMI")
        return self

    def run(self, job: Job) -> Figures:
        for name in ("torch", "onnx"):
            neural_module(name)
        from wfst_asr.training.network.augmentation import network_front_end, spectrum_front_end
        from wfst_asr.training.network.train import train_network

        system = job.system()
        front_end = network_front_end(system.model.front_end, self.filters)
        spectra = job.audio("train").features(spectrum_front_end(front_end))
        # The network makes its own changes of speed, so it leaves out the features' copies at other speeds.
        speech = job.speech(system.lexicon, system.transforms)
        recorded = {each.name for each in spectra.utterances}
        speech = speech.subset(each for each in speech.utterances if each.name in recorded)
        if not speech.utterances:
            raise WfstAsrError(
                "a network needs the training audio, and features of it with 1.0 among their `speeds`"
            )
        checkpoint = job.cache / f"checkpoint-{job.folder.name}"
        trained = train_network(
            speech,
            system.model.context,
            align_or_fail(speech, system.model),
            spectra,
            front_end=front_end,
            options=options_from(self, NetworkOptions),
            augmentation=options_from(self, Augmentation),
            checkpoint=checkpoint,
        )
        trained.model.save(job.folder / "model")
        save_lexicon(system.lexicon, job.folder)
        checkpoint.unlink()
        sizes = {name: getattr(trained.options, name) for name in ("passes", "width", "blocks")}
        return sizes | {
            "states": trained.model.hmms.state_count,
            "parameters": trained.parameters,
            "curve": trained.curves,
        }
