"""Running one of transformers' CTC networks on audio."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import soxr

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import job_count
from wfst_asr.base.pretrained import device_and_precision, load_network, load_part, neural_module
from wfst_asr.base.resources import keep_freed_memory
from wfst_asr.base.units import TICKS_PER_SECOND

_WINDOW_SECONDS, _OVERLAP_SECONDS = 40, 4
"""Attention costs the square of the length, so longer audio is run in windows that overlap on each side."""
_BATCH_SECONDS, _MOST_TOGETHER = 40, 4
_SHORTEST_SECONDS = 0.1
"""Shorter audio is padded, since it may not fill the network's first convolutions."""
_KERNEL_CACHES = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"
"""PyTorch would keep the code for its last 1024 shapes, in over a gigabyte, though few come again."""


class PretrainedNetwork:
    """A network with its feature extractor. `units` name its outputs, of which `blank` is CTC's blank."""

    def __init__(self, source: str) -> None:
        self._torch = neural_module("torch")
        keep_freed_memory()
        for name in _KERNEL_CACHES:
            os.environ.setdefault(name, "64")
        device, self._dtype = device_and_precision()
        self._network = load_network("AutoModelForCTC", source, device, self._torch.float32)
        self._extractor = load_part("AutoFeatureExtractor", source)
        tokenizer = load_part("AutoTokenizer", source)
        config = self._network.config
        names = {number: name for name, number in tokenizer.get_vocab().items()}
        if delimiter := getattr(tokenizer, "word_delimiter_token", None):
            names[tokenizer.convert_tokens_to_ids(delimiter)] = "|"
        self.units = tuple(names.get(number, f"<unused {number}>") for number in range(config.vocab_size))
        self.blank: int = tokenizer.pad_token_id if config.pad_token_id is None else config.pad_token_id
        self.rate: int = self._extractor.sampling_rate
        # Padding changes the results of a network that takes no mask, so that one gets no batches.
        counter = getattr(self._network, "_get_subsampling_output_length", None)
        counter = getattr(self._network, "_get_feat_extract_output_lengths", counter)
        self._count_frames = counter if getattr(self._extractor, "return_attention_mask", False) else None
        # A rotary embedding keeps its last table in the network, so threads can't share one.
        shares = device.type == "cpu" and getattr(config, "position_embeddings_type", None) != "rotary"
        self._most_together = _MOST_TOGETHER if shares else 1
        if device.type == "cpu" and self._torch.cpu._is_vnni_supported():
            from wfst_asr.acoustic.ctc.integer_layers import use_integers

            use_integers(self._network.base_model)

    def frame_ticks(self) -> int:
        """The frame period, which no config has to state, from the frames that a longer silence adds."""
        short, long = (len(self._run([np.zeros(self.rate * n // 100, np.float32)])[0]) for n in (32, 128))
        if long <= short:
            raise WfstAsrError("the network's frames don't follow the length of the audio")
        return round(0.96 * TICKS_PER_SECOND / (long - short))

    def log_probabilities(
        self, recordings: Sequence[tuple[np.ndarray, float]], ticks: int
    ) -> list[np.ndarray]:
        """The (frames, units) output for each recording's samples and rate. `ticks` is the frame period."""
        hop = round(ticks * self.rate / TICKS_PER_SECOND)
        windows = [
            (number, *window)
            for number, (samples, rate) in enumerate(recordings)
            for window in self._windows(
                samples if rate == self.rate else soxr.resample(samples, rate, self.rate), hop
            )
        ]
        outputs = self._outputs([samples for _, samples, _ in windows])
        parts: list[list[np.ndarray]] = [[] for _ in recordings]
        for place, (number, _, kept) in enumerate(windows):
            parts[number].append(outputs[place][kept])
        return [np.concatenate(own) for own in parts]

    def _outputs(self, windows: list[np.ndarray]) -> dict[int, np.ndarray]:
        """On a CPU a few batches run side by side, since not every layer can use several cores."""
        batches, cores = list(self._batches(list(map(len, windows)))), job_count()
        together = max(min(cores, len(batches), self._most_together), 1)

        def run(batch: list[int]) -> list[np.ndarray]:
            self._torch.set_num_threads(cores // together)
            return self._run([windows[place] for place in batch])

        with ThreadPoolExecutor(together) as pool:
            found = chain.from_iterable((pool.map if together > 1 else map)(run, batches))
            return dict(zip(chain.from_iterable(batches), found, strict=True))

    def _windows(self, samples: np.ndarray, hop: int) -> Iterator[tuple[np.ndarray, slice]]:
        """Stretches of the samples, each with those of its frames that are kept."""
        width, overlap = (seconds * self.rate // hop for seconds in (_WINDOW_SECONDS, _OVERLAP_SECONDS))
        first = 0
        while (first + width) * hop < len(samples):
            yield (
                samples[first * hop : (first + width) * hop],
                slice(overlap if first else 0, width - overlap),
            )
            first += width - 2 * overlap
        rest = samples[first * hop :]
        padding = max(round(_SHORTEST_SECONDS * self.rate) - len(rest), 0)
        yield np.pad(rest, (0, padding)), slice(overlap if first else 0, None)

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """The windows' numbers, in groups of similar length."""
        room = 0 if self._count_frames is None else _BATCH_SECONDS * self.rate
        batch: list[int] = []
        for place in sorted(range(len(lengths)), key=lengths.__getitem__):
            if batch and (len(batch) + 1) * lengths[place] > room:
                yield batch
                batch = []
            batch.append(place)
        if batch:
            yield batch

    def _run(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        torch, network = self._torch, self._network
        inputs: Any = self._extractor(batch, sampling_rate=self.rate, padding=True, return_tensors="pt")
        halves = torch.autocast(network.device.type, self._dtype) if self._dtype != torch.float32 else None
        with torch.inference_mode(), halves or nullcontext():
            logits = network(**inputs.to(network.device, network.dtype)).logits
        matrices = logits.float().log_softmax(dim=-1).cpu().numpy()
        if self._count_frames is None or len(batch) == 1:
            return list(matrices)
        counts = self._count_frames(inputs["attention_mask"].sum(dim=-1)).tolist()
        return [matrix[:count] for matrix, count in zip(matrices, counts, strict=True)]


@lru_cache(maxsize=2)
def pretrained_network(source: str) -> PretrainedNetwork:
    """The network of this Hugging Face name or folder, which is loaded once."""
    return PretrainedNetwork(source)
