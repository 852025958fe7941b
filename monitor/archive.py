"""Arrays and JSON in one safetensors file. Reading one runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from connectors.errors import InputError

# Nested dictionaries whose leaves are arrays or JSON values. A list holds only JSON.
Tree = dict[str, Any]

FORMAT = 2


def write(path: Path, kind: str, tree: Tree) -> None:
    """Write the file whole or not at all."""
    arrays: dict[str, np.ndarray] = {}

    def lift_arrays(node: Tree, prefix: str) -> Tree:
        rest = {}
        for name, value in node.items():
            if isinstance(value, np.ndarray):
                arrays[f"{prefix}/{name}"] = np.ascontiguousarray(value)
            elif isinstance(value, dict):
                rest[name] = lift_arrays(value, f"{prefix}/{name}")
            else:
                rest[name] = value
        return rest

    # The JSON goes in as a tensor because safetensors limits the size of its header.
    document = json.dumps(lift_arrays(tree, ""), allow_nan=False).encode()
    arrays["json"] = np.frombuffer(document, dtype=np.uint8)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(save(arrays, metadata={"driftwhy": f"{kind} {FORMAT}"}))
    partial.replace(path)


def read(path: Path, kind: str) -> Tree:
    try:
        with safe_open(path, "numpy") as file:
            found, _, version = (file.metadata() or {}).get("driftwhy", "").rpartition(" ")
            if found != kind:
                raise InputError(f"{path} is not a driftwhy {kind} file")
            check_format(path, int(version))
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        tree: Tree = json.loads(arrays.pop("json").tobytes())
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{path} is not a driftwhy {kind} file, or is damaged: {error}") from None
    for name, array in arrays.items():
        *branches, leaf = name.split("/")[1:]
        node = tree
        for branch in branches:
            node = node[branch]
        node[leaf] = array
    return tree


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, but this driftwhy reads up to {FORMAT}; upgrade it"
        )
