"""Choose the device and precision for a model, or refuse one that would not fit."""

from pathlib import Path

import psutil

from memex_cli.errors import ModelSettingsError
from memex_cli.models.hub import Shape
from memex_cli.text import byte_size

_WORKING = 1_000_000_000  # The libraries, and one slice of the prompt in flight.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def need(shape: Shape, tokens: int, width: int = 2) -> int:
    """Return the bytes that the weights and a full KV cache take, at `width` bytes a number."""
    return (shape.parameters + shape.cached_per_token * tokens) * width + _WORKING


def free_memory() -> int:
    """Return the bytes available, which a container may limit below what the machine has."""
    limits = [int(psutil.virtual_memory().available)]
    for path in map(Path, _CGROUP_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def place(name: str, shape: Shape, tokens: int) -> tuple[str, str]:
    """Return torch's names for the device and the data type."""
    import torch

    if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] >= need(shape, tokens):
        return "cuda", "bfloat16" if torch.cuda.is_bf16_supported() else "float16"
    if (free := free_memory()) < need(shape, tokens):
        smaller = "a smaller --budget, " if free > need(shape, 4000) else ""
        raise ModelSettingsError(
            f"hf/{name} needs {byte_size(need(shape, tokens))} of memory at this budget, and "
            f"{byte_size(free)} is free. Use {smaller}a smaller model, Ollama or a hosted provider."
        )
    if torch.backends.mps.is_available():
        return "mps", "bfloat16"
    # Without instructions for bfloat16, float32 reads about three times as fast. Loading it holds
    # both copies of the weights for a while.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    roomy = free >= need(shape, tokens, 4) + 2 * shape.parameters
    return "cpu", "float32" if roomy and not native else "bfloat16"
