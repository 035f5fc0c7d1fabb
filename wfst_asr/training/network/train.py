"""From aligned speech to a network that recognizes: the tree, the graphs, training and export."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.neural.network import NetworkModel
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.network.augmentation import Augmenter
from wfst_asr.training.network.batches import CHUNK_FRAMES, Batches
from wfst_asr.training.network.export import to_onnx
from wfst_asr.training.network.graphs import PhoneLm, denominator_graph
from wfst_asr.training.network.mmi import LatticeFreeMmi
from wfst_asr.training.network.options import Augmentation, NetworkOptions
from wfst_asr.training.network.topology import tie_biphones
from wfst_asr.training.network.trainer import Trainer

log = logging.getLogger(__name__)

_PRIOR_POOLS = 4


class TrainedNetwork(NamedTuple):
    model: NetworkModel
    options: NetworkOptions
    """With the sizes that were chosen."""
    parameters: int
    curves: dict[str, list[float]]


def train_network(
    speech: Speech,
    context: Context,
    alignments: Mapping[str, Alignment],
    spectra: FeatureSet,
    *,
    front_end: FrontEnd,
    options: NetworkOptions,
    augmentation: Augmentation,
    checkpoint: Path,
) -> TrainedNetwork:
    """Train on the aligned utterances. `context` is that of the model that aligned them.

    `spectra` has their features by `spectrum_front_end(front_end)`. Training goes on from the file
    `checkpoint` if it is there, and writes it every minute.
    """
    seconds = sum(map(spectra.frame_count, alignments)) * front_end.frame_ticks / TICKS_PER_SECOND
    options = options.sized_for(seconds / 3600)
    hmms, phones = tie_biphones(speech, context, alignments, states=options.states, stride=options.stride)
    phone_lm = PhoneLm.train([each.phones for each in phones.values()], hmms.context.phones)
    augmenter = Augmenter(front_end, augmentation)
    batches = Batches(spectra, hmms, phones, phone_lm.probabilities, augmenter, options.seed)
    mmi = None
    if options.criterion == "mmi":
        mmi = LatticeFreeMmi(denominator_graph(hmms, phone_lm.acceptor), CHUNK_FRAMES)
    trainer = Trainer(batches, mmi, hmms.state_count, options)
    network, output = trainer.network, trainer.outputs[0]
    parameters = sum(each.numel() for layers in (network, output) for each in layers.parameters())
    log.info(
        "training %s parameters, in %g passes over %.1f hours",
        f"{parameters:,}",
        options.passes,
        seconds / 3600,
    )
    curves = trainer.run(checkpoint)
    # MMI's outputs serve as log likelihoods. Cross-entropy's are posteriors, to be divided by the priors.
    log_priors = np.zeros(hmms.state_count) if mmi else _log_priors(batches, hmms)
    model = NetworkModel(hmms, front_end, to_onnx(network, output, log_priors), network.reach, network.reach)
    return TrainedNetwork(model, options, parameters, curves)


def _log_priors(batches: Batches, hmms: HmmSet) -> np.ndarray:
    states = [batch.aligned_states for number in range(_PRIOR_POOLS) for batch in batches.pool(number)]
    counts = np.bincount(np.ravel(states), minlength=hmms.state_count) + 1
    return np.log(counts / counts.sum())
