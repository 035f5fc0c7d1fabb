"""Loading pretrained networks from Hugging Face, by name or from a folder, through the `neural` extra.

Only safetensors weights are read, and never a model's own code, so opening a model runs nothing of it.
"""

from collections.abc import Collection
from importlib import import_module
from types import ModuleType
from typing import Any

from wfst_asr.base.errors import WfstAsrError

_REMEDY = 'install wfst-asr with its `neural` extra, by pip install ".[neural]" in its clone'


def neural_module(name: str) -> ModuleType:
    """Import torch, transformers or onnx, with the remedy if it isn't installed."""
    try:
        return import_module(name)
    except ImportError:
        raise WfstAsrError(f"this needs {name}: {_REMEDY}") from None


def load_part(auto_class: str, source: str, **options: Any) -> Any:
    """A tokenizer, feature extractor or config, by the name of its class, such as `AutoTokenizer`."""
    neural_module("torch")
    transformers = neural_module("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, auto_class).from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError) as error:
        cause = " ".join(str(error).split())[:400]
        raise WfstAsrError(f"{source} can't be loaded as a Hugging Face model: {cause}") from None


def device_and_precision(gpus: Collection[str] = ("cuda", "mps")) -> tuple[Any, Any]:
    """PyTorch's GPU if it has one of these kinds, and bfloat16 only where the hardware has that."""
    torch = neural_module("torch")
    if "cuda" in gpus and torch.cuda.is_available():
        device, halves = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    elif "mps" in gpus and torch.backends.mps.is_available():
        device, halves = "mps", False
    else:
        device, halves = "cpu", torch.cpu._is_avx512_bf16_supported()
    return torch.device(device), torch.bfloat16 if halves else torch.float32


def load_network(auto_class: str, source: str, device: Any, dtype: Any) -> Any:
    """A network for inference."""
    network = load_part(auto_class, source, use_safetensors=True, dtype=dtype)
    return network.to(device).eval().requires_grad_(False)
