"""State dicts: reading, comparing, storing, and fitting them into an architecture."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from connectors.errors import InputError

State = Mapping[str, torch.Tensor]


def read_weights(path: Path) -> State:
    """Read a safetensors or PyTorch state dict, without unpickling any code."""
    with path.open("rb") as file:
        # A safetensors file starts with the length of its JSON header.
        is_safetensors = file.read(9).endswith(b"{")
    try:
        state = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Both readers raise many kinds on foreign files.
        raise InputError(
            f"{path} is not a state dict ({type(error).__name__}); save one with "
            "torch.save(model.state_dict(), FILE) or safetensors"
        ) from None
    if not isinstance(state, Mapping) or not all(torch.is_tensor(v) for v in state.values()):
        raise InputError(f"{path} holds more than a state dict; save model.state_dict() alone")
    return state


def write_weights(state: State, path: Path) -> None:
    # Cloned, because safetensors refuses tensors that share memory.
    path.write_bytes(save({name: t.cpu().contiguous().clone() for name, t in state.items()}))


def digest(state: State) -> str:
    """Hash the values, so that the same weights match in any file format or precision."""
    hasher = hashlib.sha256()
    for name, tensor in sorted(state.items()):
        if not name.endswith("num_batches_tracked"):
            hasher.update(f"{name}{tuple(tensor.shape)}".encode())
            hasher.update(tensor.detach().cpu().float().numpy().tobytes())
    return hasher.hexdigest()[:16]


def load_weights(model: nn.Module, state: State, source: Path) -> None:
    """Load every tensor, first giving the head the class count that the weights have."""
    for name, module in model.named_modules():
        new = state.get(f"{name}.weight")
        if isinstance(module, nn.Linear | nn.Conv2d) and new is not None:
            old = module.weight
            if len(new) != len(old) and new.shape[1:] == old.shape[1:]:
                module.weight = nn.Parameter(old.new_empty(new.shape))
                if module.bias is not None:
                    module.bias = nn.Parameter(old.new_empty(len(new)))
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()
        raise InputError(f"the weights in {source} do not fit the model: {detail}") from None
    if missing or unexpected:
        problems = [
            f"{len(names)} {kind}, such as {names[0]}"
            for kind, names in (("missing", missing), ("unexpected", unexpected))
            if names
        ]
        raise InputError(f"the weights in {source} do not fit the model: {'; '.join(problems)}")
