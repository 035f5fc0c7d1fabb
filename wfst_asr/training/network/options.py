"""The options of network training, and the sizes that suit an amount of speech."""

from dataclasses import dataclass, replace
from typing import Literal

from wfst_asr.base.options import Options, option

_REFERENCE_HOURS = 5.3
"""The sizes were chosen on so much speech."""


@dataclass(frozen=True)
class NetworkOptions(Options):
    """A size of 0 stands for the one that `sized_for` gives."""

    criterion: Literal["mmi", "cross-entropy"] = option(
        "mmi", "Lattice-free MMI, or cross-entropy on the aligned states alone."
    )
    cross_entropy: float = option(0.2, "With MMI, the weight of cross-entropy as a regulariser.", ge=0)
    passes: float = option(0.0, "Passes over the speech. 0 chooses from its hours.", ge=0)
    width: int = option(0, "The channels of each block. 0 chooses from the hours.", ge=0, le=4096)
    blocks: int = option(0, "The residual blocks. 0 chooses from the hours.", ge=0, le=100)
    states: int = option(0, "The most tied states. 0 chooses from the hours.", ge=0)
    filters: int = option(40, "The log filter outputs that the network reads.", ge=8, le=128)
    stride: int = option(4, "How many frames of features make one frame of the network.", ge=1, le=8)
    learning_rate: float = option(0.005, "The highest learning rate.", gt=0)
    weight_decay: float = option(0.25, "How much weights shrink in a step, over the learning rate.", ge=0)
    dropout: float = option(0.15, "The share of each block's outputs that training drops.", ge=0, le=0.9)
    seed: int = option(0, "Decides the first weights, the order of the speech and its augmentation.", ge=0)

    def sized_for(self, hours: float) -> NetworkOptions:
        """More speech gets a larger network and fewer passes."""

        def scaled(size: float, power: float, least: int, most: int) -> int:
            return min(max(round(size * (hours / _REFERENCE_HOURS) ** power), least), most)

        return replace(
            self,
            passes=self.passes or scaled(75, -0.3, 5, 100),
            width=self.width or 32 * scaled(8, 0.2, 4, 24),
            blocks=self.blocks or scaled(6, 0.15, 4, 10),
            states=self.states or scaled(500, 0.4, 100, 3000),
        )


@dataclass(frozen=True)
class Augmentation(Options):
    """How much of each kind there is. 0 turns a kind off."""

    speed: float = option(
        0.15,
        "The share by which an utterance may be faster or slower, and its syllables typically too.",
        ge=0,
        le=0.5,
    )
    warp: float = option(
        0.12, "The share by which its frequencies may move, besides a slight bend.", ge=0, le=0.2
    )
    timbre: float = option(
        0.12, "How far the contrast and the colour of its spectrum vary, as a share.", ge=0, le=0.5
    )
    volume: float = option(4.0, "The standard deviation of its level after mean normalisation, in dB.", ge=0)
    masking: float = option(
        0.17, "The share of the frames that are masked; twice this share of the filters is too.", ge=0, le=0.4
    )
    noise: float = option(
        0.3, "The share of the utterances that get noise or babble, 5 to 30 dB below the speech.", ge=0, le=1
    )
    reverberation: float = option(0.2, "The share that get reverberation of 0.2 to 0.8 s.", ge=0, le=1)
    telephone: float = option(0.12, "The share that are cut to telephone bandwidth.", ge=0, le=1)
