"""The options of training. Stages and commands take their own from these classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.options import Options, option
from wfst_asr.statistics.options import DEFAULT_BEAM, Kind

Parameter = Literal["means", "variances", "weights", "transitions"]
EVERYTHING: tuple[Parameter, ...] = get_args(Parameter)

WEIGHT_FLOOR = 1e-5
DISCRIMINATIVE_ITERATIONS = 4

_USUAL_TAUS = {"mmi": 100.0, "bmmi": 100.0, "mpe": 50.0, "mwe": 25.0}
_MOST_STATES = 100


@dataclass(frozen=True)
class Shapes(Options):
    """The topologies of the HMMs: left to right, each state with a self-loop."""

    states: int = option(3, "Emitting states for each phone.", ge=1, le=_MOST_STATES)
    states_of: Mapping[str, int] = option({}, "The phones or whole words that have another number of states.")
    skips: bool = option(False, "Let a path skip a state.")
    silence_states: int = option(3, "Emitting states of the pause model.", ge=1, le=_MOST_STATES)
    silence_loops: bool = option(
        False, "Let the pause jump between its first and last states, as HTK's does."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(1 <= count <= _MOST_STATES for count in self.states_of.values()):
            raise WfstAsrError(f"states_of: a phone has from 1 to {_MOST_STATES} states")


@dataclass(frozen=True)
class Schedule(Options):
    """The course of maximum-likelihood training."""

    iterations: int = option(20, "How many times to re-estimate the model.", ge=1)
    gaussians: int = option(0, "How many Gaussians to reach, where the data allow.", ge=0)
    method: Literal["viterbi", "baum-welch"] = option(
        "viterbi", "Count along the best path, or over all paths."
    )
    realign: int = option(5, "How many iterations share a Viterbi alignment. More is faster.", ge=1)
    beam: float = option(DEFAULT_BEAM, "The beam of alignment.", gt=0)
    min_count: float = option(20.0, "The fewest frames that splitting may leave a Gaussian.", gt=0)
    variance_prior: float = option(
        0.0,
        "How many frames of its mixture's average variance each Gaussian gets; more generalises better.",
        ge=0,
    )


@dataclass(frozen=True)
class Smoothing(Options):
    """What holds the EBW update back. Each tau is a number of frames; more is slower and safer."""

    e: float = option(2.0, "A Gaussian's constant D is at least this times its denominator count.", ge=0)
    tau: float = option(
        _USUAL_TAUS["mpe"], "I-smoothing: the frames that a Gaussian gains from the centre.", ge=0
    )
    tau_weights: float = option(1.0, "The frames that a state's mixture weights gain from the centre.", ge=0)
    tau_transitions: float = option(1.0, "The frames that a state's transitions gain from the centre.", ge=0)
    centre: Literal["ml", "mmi", "current"] = option(
        "ml", "What I-smoothing pulls toward: the ML estimate, the MMI estimate, or the model as it is."
    )
    mmi_tau: float = option(_USUAL_TAUS["mmi"], "The I-smoothing of an MMI centre toward the ML one.", ge=0)
    variance_prior: float = option(
        0.0, "The frames that pull the ML estimate's variances toward their mixture's.", ge=0
    )
    prior_tau: float = option(
        25.0, "With a prior model, the frames that pull the ML Gaussians toward it.", ge=0
    )
    prior_tau_weights: float = option(10.0, "The frames that pull the ML weights toward a prior model.", ge=0)
    prior_tau_transitions: float = option(10.0, "The frames that pull the ML transitions toward it.", ge=0)
    prior_share: float = option(
        1.0,
        "The share of the prior model's own Gaussians in the centre; the MAP estimate has the rest.",
        ge=0,
        le=1,
    )
    min_count: float = option(
        10.0, "A mean or variance with fewer frames of the reference stays as it is.", ge=0
    )
    min_state_count: float = option(
        10.0, "A state with fewer such frames keeps its weights and transitions.", ge=0
    )
    parameters: tuple[Parameter, ...] = option(EVERYTHING, "What to update.")
    min_transition_count: float | None = option(None, "For transitions, in place of `min_state_count`.", ge=0)
    weight_floor: float = option(WEIGHT_FLOOR, "The least mixture weight.", ge=0, le=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parameters or not set(self.parameters) <= set(EVERYTHING):
            raise WfstAsrError(f"the parameters to update must be among {', '.join(EVERYTHING)}")

    @classmethod
    def usual(cls, criterion: Kind) -> Smoothing:
        """The customary smoothing for a kind of criterion."""
        return cls(tau=_USUAL_TAUS[criterion])


@dataclass(frozen=True)
class LatticeSearch(Options):
    """The recognition pass that finds the competitors for discriminative training."""

    lm_scale: float = option(15.0, "The weight of LM scores.", gt=0)
    word_penalty: float = option(0.0, "Added for each word; lower gives fewer words.")
    beam: float = option(
        180.0, "How far behind the best a token may be. Wider is slower and more exact.", gt=0
    )
    lattice_beam: float = option(130.0, "How far behind the best path a competitor may be.", gt=0)
    max_active: int = option(
        5000, "The most HMMs to keep at a frame. The more are active, the narrower the beam.", ge=1
    )
    density: float = option(
        600.0, "The most links a second, so that unclear speech doesn't take all the time.", gt=0
    )
