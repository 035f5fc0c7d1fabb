"""The flags that name an acoustic model, which `compile` and `align` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.cli.flags import refuse

if TYPE_CHECKING:
    from wfst_asr.acoustic.model import AcousticModel

ModelPath = Annotated[
    Path | None,
    typer.Option(help="A trained or imported model, or a Hugging Face CTC network by its name or folder."),
]


@dataclass(frozen=True)
class ModelChoice:
    model: ModelPath = None
    units: Annotated[
        Path | None,
        typer.Option(help="In place of --model: the units of a CTC network whose outputs are the inputs."),
    ] = None
    given_scores: Annotated[
        bool,
        typer.Option("--given-scores", help="The inputs are another network's scores for --model's states."),
    ] = False
    frame_ms: Annotated[
        float | None, typer.Option(min=0.1, max=1000, help="The time between the frames of given scores.")
    ] = None

    def open(self) -> "AcousticModel | None":
        """The model, or None if no flag names one."""
        from wfst_asr import acoustic

        ticks = self.frame_ms and round(self.frame_ms * TICKS_PER_SECOND / 1000)
        if self.units:
            refuse("with --units", model=self.model, given_scores=self.given_scores or None)
            if not ticks:
                raise typer.BadParameter("it needs --frame-ms", param_hint="--units")
            return acoustic.CtcModel(acoustic.read_units(self.units), int(ticks))
        if not self.given_scores:
            refuse("without --units or --given-scores", frame_ms=self.frame_ms)
            return acoustic.load_model(self.model) if self.model else None
        if not self.model:
            raise typer.BadParameter("it needs --model", param_hint="--given-scores")
        model = acoustic.load_model(self.model)
        if model.units is not None:
            raise typer.BadParameter(
                "a CTC model takes files of scores as it is", param_hint="--given-scores"
            )
        return acoustic.GivenScores.like(model.hmms, int(ticks) if ticks else None)
