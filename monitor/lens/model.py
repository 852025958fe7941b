"""Images and prompts as unit vectors in one space, from a model of the SigLIP or CLIP kind."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image

from connectors.errors import InputError
from monitor.encoding.tuning import has_native

BATCH = 16


class Lens:
    """`name` is a name on the Hugging Face hub, or a folder. No code or pickle is loaded."""

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            import transformers
        except ImportError:
            raise InputError("the lens needs an extra: pip install 'driftwhy[lens]'") from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._processor = transformers.AutoProcessor.from_pretrained(name)
            model, loading = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the lens {name}: {str(error).splitlines()[0]}") from None
        if not hasattr(model, "get_text_features") or not hasattr(model, "get_image_features"):
            raise InputError(f"{name} is no lens: it does not embed both images and text")
        if loading["missing_keys"]:
            raise InputError(
                f"the lens {name} lacks weights, such as {min(loading['missing_keys'])}"
            )
        self._model = model.to(device, _precision(device)).eval().requires_grad_(False)

    def embed_images(self, images: Iterable[Image.Image]) -> np.ndarray:
        remaining = iter(images)
        parts = iter(lambda: list(islice(remaining, BATCH)), [])
        embeddings = [self._run("get_image_features", images=part) for part in parts]
        return np.vstack(embeddings) if embeddings else np.zeros((0, 0), np.float32)

    def fingerprint(self) -> np.ndarray:
        """Return embeddings of fixed patterns, by which another copy of this model is known."""
        bands = [Image.linear_gradient("L"), Image.radial_gradient("L"), Image.new("L", (256, 256))]
        return self.embed_images([Image.merge("RGB", bands), Image.merge("RGB", bands[::-1])])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP reads a text's last position, and was trained with padding up to it.
        length = self._model.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "max_length": length, "truncation": True}
        parts = (list(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH))
        return np.vstack([self._run("get_text_features", text=part, **options) for part in parts])

    @torch.inference_mode()
    def _run(self, method: str, **inputs: Any) -> np.ndarray:
        tensors = self._processor(return_tensors="pt", **inputs)
        tensors = tensors.to(device=self._model.device, dtype=self._model.dtype)
        vectors = getattr(self._model, method)(**tensors).pooler_output.float()
        return torch.nn.functional.normalize(vectors).cpu().numpy()


def _precision(device: torch.device) -> torch.dtype:
    """Use bfloat16 where it is fast. It moves embeddings by a hundredth of their spread."""
    return torch.bfloat16 if has_native(device, "bf16") else torch.float32
