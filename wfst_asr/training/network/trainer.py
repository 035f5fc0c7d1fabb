"""The training loop: PyTorch does the layers and the optimizers, and our kernel gives the gradient."""

import logging
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.base.parallel import job_count, parallel_map
from wfst_asr.base.pretrained import device_and_precision
from wfst_asr.base.resources import keep_freed_memory
from wfst_asr.training.network.batches import (
    BATCH_FRAMES,
    CHUNK_FRAMES,
    CHUNKS_PER_SEGMENT,
    POOL_BATCHES,
    Batches,
    NetworkBatch,
)
from wfst_asr.training.network.layers import ConvNetwork
from wfst_asr.training.network.mmi import LatticeFreeMmi
from wfst_asr.training.network.muon import Muon
from wfst_asr.training.network.options import NetworkOptions

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60.0
_CHECKPOINT = "network checkpoint", 1
_CURVE_POINTS = 50
_WARM_UP_STEPS = 30
"""The learning rate rises over so many steps."""
_DECAY = 0.7
"""The share of the steps, at the end, over which it falls to 0."""
_SCORE_PENALTY = 5e-5
"""The weight of the squared scores in the objective, which MMI alone would let drift."""


class Trainer:
    """Trains a network by MMI or, if `mmi` is None, by cross-entropy. `options` must have all its sizes."""

    def __init__(
        self, batches: Batches, mmi: LatticeFreeMmi | None, state_count: int, options: NetworkOptions
    ) -> None:
        self._batches, self._mmi, self._options = batches, mmi, options
        self._device, self._dtype = device_and_precision(gpus=("cuda",))
        torch.manual_seed(options.seed)
        self.network = ConvNetwork(
            options.filters, options.stride, options.width, options.blocks, options.dropout
        )
        # With MMI, cross-entropy has an output layer of its own, which is dropped after training.
        heads = 2 if mmi and options.cross_entropy else 1
        self.outputs = nn.ModuleList(nn.Conv2d(options.width, state_count, 1) for _ in range(heads))
        for weights in self.outputs.parameters():
            nn.init.zeros_(weights)
        self._all = nn.ModuleList([self.network, self.outputs]).to(
            self._device, memory_format=torch.channels_last
        )  # type: ignore[call-overload]
        matrices = {each: None for each in self.network.parameters() if each.ndim > 1 and each.shape[1] > 1}
        others = [each for each in self._all.parameters() if each not in matrices]
        self._optimizers = [
            Muon(matrices, options.weight_decay, self._dtype),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
        ]
        self._pool_count = max(round(options.passes * batches.frame_count / (POOL_BATCHES * BATCH_FRAMES)), 1)
        self._history: list[list[float]] = []
        """The objective and the cross-entropy of each pool so far, for a frame."""

    def run(self, checkpoint: Path) -> dict[str, list[float]]:
        """Train to the end, from the checkpoint if there is one, and give the curves."""
        if checkpoint.exists():
            self._resume(checkpoint)
        keep_freed_memory()
        began = saved = time.monotonic()
        first = len(self._history)
        for pool in parallel_map(self._batches.pool, range(first, self._pool_count), progress="training"):
            self._train_on(pool)
            done, now = len(self._history), time.monotonic()
            if now - saved >= CHECKPOINT_SECONDS or done == self._pool_count:
                self._save(checkpoint)
                saved, left = now, (now - began) / (done - first) * (self._pool_count - done)
                values = ", ".join(f"{name} {curve[-1]:.3f}" for name, curve in self._curves().items())
                passes = self._options.passes
                log.info(
                    "pass %.1f of %g: %s; %.0f min to go",
                    passes * done / self._pool_count,
                    passes,
                    values,
                    left / 60,
                )
        return self._curves()

    def _train_on(self, pool: list[NetworkBatch]) -> None:
        number = len(self._history)
        torch.set_num_threads(job_count())
        torch.manual_seed(self._options.seed + number + 1)
        totals = np.zeros(2)
        for step, batch in enumerate(pool, number * POOL_BATCHES):
            left = 1 - step / (self._pool_count * POOL_BATCHES)
            share = min((step + 1) / _WARM_UP_STEPS, 1, left / _DECAY)
            totals += self._step(batch, share * self._options.learning_rate)
        if not np.isfinite(totals).all():
            raise WfstAsrError("training diverged; lower `learning_rate`")
        self._history.append((totals / (POOL_BATCHES * BATCH_FRAMES)).tolist())

    def _step(self, batch: NetworkBatch, learning_rate: float) -> tuple[float, float]:
        """One update. Gives the batch's MMI objective and its log probability of the target states."""
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            hidden = self.network(torch.from_numpy(batch.features).to(self._device))
            outputs = [layer(hidden) for layer in self.outputs]
        objective, log_probability, gradients = 0.0, 0.0, []
        if self._mmi:
            scores = _by_chunk(outputs[0].detach()).float().cpu()
            objective, *arrays = self._mmi(scores.numpy(), batch.supervision)
            gradient, targets = map(torch.from_numpy, arrays)
            gradients.append(_by_segment(gradient.sub_(scores, alpha=_SCORE_PENALTY).to(outputs[0])))
        else:
            aligned = torch.from_numpy(batch.aligned_states).long()[:, None]
            targets = torch.zeros(CHUNK_FRAMES, outputs[0].shape[1], WIDTH).scatter_(1, aligned, 1)
        if len(gradients) < len(outputs):
            logs = outputs[-1].detach().permute(0, 2, 3, 1).log_softmax(3).permute(0, 3, 1, 2)
            targets = _by_segment(targets.to(logs))
            log_probability = (targets * logs).sum(dtype=torch.float32).item()
            gradients.append(targets.sub_(logs.exp_()).mul_(self._options.cross_entropy if self._mmi else 1))
        torch.autograd.backward(outputs, [gradient.mul_(-1 / BATCH_FRAMES) for gradient in gradients])
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
            optimizer.zero_grad()
        return objective, log_probability

    def _curves(self) -> dict[str, list[float]]:
        """The history, averaged over equal parts of the whole training."""
        history, size = np.array(self._history), -(-self._pool_count // _CURVE_POINTS)
        means = np.array([part.mean(axis=0) for part in np.split(history, range(size, len(history), size))])
        used = self._mmi, not self._mmi or self._options.cross_entropy
        named = zip(("MMI objective", "log probability of the states"), means.T.tolist(), used, strict=True)
        return {name: curve for name, curve, is_used in named if is_used}

    def _save(self, path: Path) -> None:
        states = [list(map(_arrays, each.state_dict()["state"].values())) for each in self._optimizers]
        tree = {"history": self._history, "weights": _arrays(self._all.state_dict()), "optimizers": states}
        storage.save(path, *_CHECKPOINT, tree)

    def _resume(self, path: Path) -> None:
        try:
            tree = storage.load(path, *_CHECKPOINT, dict)
        except InputError as error:
            log.warning("training starts again: %s", error)
            return
        self._history = tree["history"]
        self._all.load_state_dict(_tensors(tree["weights"]))
        for optimizer, states in zip(self._optimizers, tree["optimizers"], strict=True):
            optimizer.load_state_dict(
                optimizer.state_dict() | {"state": dict(enumerate(map(_tensors, states)))}
            )
        log.info("resuming after pass %.1f", self._options.passes * len(self._history) / self._pool_count)


def _by_chunk(values: torch.Tensor) -> torch.Tensor:
    """From the network's (1, states, frames, segments) to the kernel's (frames, states, chunks)."""
    split = values[0].unflatten(1, (CHUNKS_PER_SEGMENT, CHUNK_FRAMES))
    return split.permute(2, 0, 3, 1).contiguous().flatten(2)


def _by_segment(values: torch.Tensor) -> torch.Tensor:
    """The inverse of `_by_chunk`, with the states last in memory."""
    split = values.unflatten(2, (-1, CHUNKS_PER_SEGMENT))
    return split.permute(3, 0, 2, 1).contiguous().flatten(0, 1)[None].permute(0, 3, 1, 2)


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """A single number stays a number, since stored arrays have at least one axis."""
    return {name: each.cpu().numpy() if each.ndim else each.item() for name, each in tensors.items()}


def _tensors(arrays: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(each) for name, each in arrays.items()}
