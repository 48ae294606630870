"""Loading and running a pretrained network. No other module imports torch or transformers."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from skcolor._utils import freeze_array
from skcolor.describe._checkpoint import Checkpoint
from skcolor.describe._crop_geometry import measure_crop_box

_MAX_LOADED_NETWORKS = 2
_MAX_CACHED_SIZES = 4096
_MAX_CLASS_TOKENS = 2  # DeiT has a class token and a distillation token.
_MAX_ASPECT_RATIO = 4  # A narrower image is compressed, which bounds the number of tokens.
_LOADING_LOCK = threading.Lock()


class LayerOutput(NamedTuple):
    grid: np.ndarray  # Of shape (n_rows, n_columns, n_features).
    class_token: np.ndarray  # The mean of the grid, if the network has no class token.


class _ThreadLimit:
    """Restricts torch to one thread, because the last bits of its sums depend on the count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = self._original_thread_count = 0

    @contextlib.contextmanager
    def apply(self) -> Iterator[None]:
        import torch

        with self._lock:
            # A new thread inherits the most recent setting, which may be another caller's limit.
            thread_count = torch.get_num_threads()
            if not self._active_count:
                self._original_thread_count = thread_count
            self._active_count += 1
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._active_count -= 1
                torch.set_num_threads(self._original_thread_count)


_THREAD_LIMIT = _ThreadLimit()


@contextlib.contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide the progress bar, and the report of a classification head's unused weights."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    previous_hook = logging.set_tqdm_hook(
        lambda make_bar, arguments, options: make_bar(*arguments, **options | {"disable": True})
    )
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(previous_hook)


def _load_model(directory: str) -> Any:
    import torch
    from transformers import AutoModel

    model, report = AutoModel.from_pretrained(
        directory,
        use_safetensors=True,
        trust_remote_code=False,
        local_files_only=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    # Missing weights are drawn at random. A pooler's are harmless, because its output is unused.
    if missing_names := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise ValueError(
            f"model_name={directory!r} lacks {len(missing_names)} weights, such as "
            f"{missing_names[0]}. Pass a complete checkpoint."
        )
    model = getattr(model, "vision_model", model)  # The image encoder of a model such as CLIP.
    if model.main_input_name != "pixel_values" or getattr(model.config, "mask_ratio", 0):
        raise ValueError(
            f"model_name={directory!r} is a {type(model).__name__}, which does not return features "
            "for every part of an image. Pass a vision transformer or a convolutional network."
        )
    return model.eval()


class Network:
    """A model with its image processor. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        from transformers import AutoImageProcessor

        directory = str(checkpoint.directory)
        with _silence_transformers():
            model = _load_model(directory)
            # The default backend, and so the pixels, would depend on whether torchvision exists.
            self._processor = AutoImageProcessor.from_pretrained(
                directory, backend="pil", trust_remote_code=False, local_files_only=True
            )
        try:
            self._model, self._device = model.to(device), device
        except Exception as error:
            error.add_note(f"device={device!r} must be available to PyTorch. None uses the CPU.")
            raise
        self.get_crop_box = functools.lru_cache(_MAX_CACHED_SIZES)(self._measure_crop_box)

    def _preprocess(self, pixels: np.ndarray, **options: Any) -> Any:
        image = Image.fromarray(pixels)
        return self._processor(images=image, return_tensors="pt", **options)["pixel_values"]

    def _measure_crop_box(self, width: int, height: int) -> np.ndarray:
        def resize_and_crop(pixels: np.ndarray) -> np.ndarray:
            return self._preprocess(pixels, do_rescale=False, do_normalize=False)[0].numpy()

        return freeze_array(measure_crop_box(resize_and_crop, width, height))

    def _make_inputs(self, pixels: np.ndarray, image_size: int | None) -> dict[str, Any]:
        """Return the model's arguments. With `image_size`, they hold the whole image."""
        if image_size is None:
            return {"pixel_values": self._preprocess(pixels)}
        patch_size = getattr(self._model.config, "patch_size", None) or 1
        height, width, _ = pixels.shape
        stretch = np.clip(width / height, 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO) ** 0.5
        patch_counts = np.rint(np.array([stretch, 1 / stretch]) * image_size / patch_size).clip(1)
        size = (patch_counts * patch_size).astype(int).tolist()
        resized = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        inputs = {"pixel_values": self._preprocess(resized, do_resize=False, do_center_crop=False)}
        if "interpolate_pos_encoding" in inspect.signature(self._model.forward).parameters:
            inputs["interpolate_pos_encoding"] = True
        return inputs

    def _get_grid_shape(self, token_count: int, input_shape: tuple[int, int]) -> np.ndarray:
        """Return the rows and columns of the patch tokens, which end a sequence of tokens."""
        config = self._model.config
        grid_shape = np.array(input_shape) // (getattr(config, "patch_size", None) or 1)
        max_prefix_length = _MAX_CLASS_TOKENS + getattr(config, "num_register_tokens", 0)
        while grid_shape.prod() > token_count:  # A hierarchical transformer merges 2 x 2 patches.
            grid_shape, max_prefix_length = (grid_shape + 1) // 2, 0
        if token_count - grid_shape.prod() > max_prefix_length:
            raise ValueError(
                f"The {token_count} tokens of {type(self._model).__name__} form no grid on an "
                f"input of shape {input_shape}. Pass the model_name of a ViT or a CNN."
            )
        return grid_shape

    def _split_tokens(self, state: Any, input_shape: tuple[int, int]) -> LayerOutput:
        values, class_token = state[0].cpu().numpy(), None
        if values.ndim == 3:
            grid = np.moveaxis(values, 0, -1)
        else:
            grid_shape = self._get_grid_shape(len(values), input_shape)
            prefix_length = len(values) - grid_shape.prod()
            grid = values[prefix_length:].reshape(*grid_shape, -1)
            class_token = values[0] if prefix_length else None
        return LayerOutput(grid, grid.mean(axis=(0, 1)) if class_token is None else class_token)

    def compute_layers(
        self, pixels: np.ndarray, depths: tuple[float, ...], image_size: int | None
    ) -> list[LayerOutput]:
        """Return the hidden layers at the fractions `depths` of the depth, and then the output."""
        import torch

        with _THREAD_LIMIT.apply(), torch.inference_mode():
            inputs = self._make_inputs(pixels, image_size)
            inputs["pixel_values"] = inputs["pixel_values"].to(self._device, torch.float32)
            output = self._model(**inputs, output_hidden_states=bool(depths), return_dict=True)
            states = [
                output.hidden_states[round(depth * (len(output.hidden_states) - 1))]
                for depth in depths
            ]
            input_shape = tuple(inputs["pixel_values"].shape[-2:])
            states.append(output.last_hidden_state)
            return [self._split_tokens(state, input_shape) for state in states]


_make_network = functools.lru_cache(_MAX_LOADED_NETWORKS)(Network)


def load_network(checkpoint: Checkpoint, device: str) -> Network:
    """Return the process's one instance, which is not part of any estimator's state."""
    with _LOADING_LOCK:
        return _make_network(checkpoint, device)
