"""Exports a live module to a .pt2 file, so that a baseline can run it without its code."""

import copy
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from connectors.errors import InputError
from monitor.encoding.formats.base import frozen_model
from monitor.encoding.formats.timm import timm_preprocessing
from monitor.encoding.preprocess import choose_preprocessing
from monitor.settings.inputs import ModelSettings

# torch takes a batch of one for a constant.
EXAMPLE_BATCH = 2


def export_module(module: object, settings: ModelSettings, path: Path) -> dict[str, Any]:
    """Write a copy of the module to a file, and return the settings of its preprocessing.

    The module itself keeps its device, its precision and its training mode.
    """
    if not isinstance(module, nn.Module):
        raise InputError(
            f"the model must be a name, a path or a torch.nn.Module, not {type(module).__name__}"
        )
    if settings.weights:
        raise InputError("the module holds its own weights; leave out --weights")
    # `DataParallel` and `torch.compile` wrap the module that does the work.
    module = getattr(module, "_orig_mod", module)
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    assert isinstance(module, nn.Module)

    model = frozen_model(copy.deepcopy(module), timm_preprocessing(module))
    preprocessing = choose_preprocessing(model.preprocessing, model.greyscale, settings)
    example = torch.zeros(EXAMPLE_BATCH, preprocessing.channels, *preprocessing.size)
    try:
        with warnings.catch_warnings(action="ignore"):
            shapes = [{0: torch.export.Dim.AUTO}]
            program = torch.export.export(model.module, (example,), dynamic_shapes=shapes)
            torch.export.save(program, path)
    except Exception as error:  # The module is the user's code.
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot export the module for images of shape {list(example.shape[1:])} "
            f"({first_line}); check --size, or name a function that builds it as MODULE:FACTORY"
        ) from None
    return {
        "size": list(preprocessing.size),
        "resize": preprocessing.resize,
        "interpolation": preprocessing.interpolation,
        "mean": list(preprocessing.mean),
        "std": list(preprocessing.std),
    }
