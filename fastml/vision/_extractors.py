"""Networks that turn images into the features that FID compares."""

import hashlib
import io
import itertools
import os
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.torch
import torch

from fastml.vision._devices import find_device
from fastml.vision._folders import Header
from fastml.vision._images import Images

INCEPTION = "inception"


def _timm_name(name: str) -> str:
    return name.removeprefix("hf-hub:").removeprefix("timm/") if "timm/" in name else name


def architecture_of(name: str) -> str:
    """Without timm's tag for the weights."""
    return _timm_name(name).partition(".")[0]


class Extractor:
    """`identity` is its architecture, with a digest of its weights."""

    def __init__(self, name: str, weights: Any, device: str) -> None:
        self._device, name = find_device(device), _timm_name(name)
        self._network, self._settings = (_inception(weights), {}) if name == INCEPTION else _from_timm(name, weights)
        digest = hashlib.sha256()
        for values in filter(torch.is_floating_point, self._network.state_dict().values()):
            digest.update(values.numpy().tobytes())
        self.identity = f"{architecture_of(name)}@{digest.hexdigest()[:12]}"
        self._network.to(self._device, memory_format=torch.channels_last).eval()

    def features(self, images: Images, batch_size: int) -> Iterator[np.ndarray]:
        """Batch by batch, in no promised order."""
        sizes = [self._settings.get("input_size", (3, *header[:2])) for header in images.headers]
        for (n_channels, *size), alike in itertools.groupby(
            np.lexsort(np.transpose(sizes)).tolist(), sizes.__getitem__
        ):
            for batch in images.batches(batch_size, alike):
                yield self._run(images.read(batch, Header(size[0], size[1], n_channels)))

    @torch.inference_mode()
    def _run(self, pixels: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2)
        if not self._settings:  # it does TensorFlow's resizing itself
            return self._network(batch)[0].cpu().numpy()
        mean, spread = (
            torch.tensor(self._settings[key], device=self._device).view(-1, 1, 1) for key in ("mean", "std")
        )
        return self._network((batch / 255 - mean) / spread).cpu().numpy()


def _read_weights(path: Any) -> Any:
    try:
        if os.fspath(path).endswith(".safetensors"):
            return safetensors.torch.load_file(path)
        return torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, safetensors.SafetensorError):
        raise ValueError(f"{os.fspath(path)} is damaged, or holds more than plain weights.") from None


def _inception(weights: Any) -> torch.nn.Module:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

    if weights is not None:
        state = _read_weights(weights)
    else:
        try:
            state = torch.hub.load_state_dict_from_url(URL_INCEPTION_V3, check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise OSError(
                f"Inception's weights did not download ({error}). Fetch {URL_INCEPTION_V3} some other way, and give "
                "that file as the weights."
            ) from None
    torch.save(state, plain := io.BytesIO())  # torch-fidelity would run any code in the user's own file
    try:
        with torch.random.fork_rng([]):
            return FeatureExtractorInceptionV3(INCEPTION, ["2048"], io.BytesIO(plain.getvalue()))
    except (RuntimeError, TypeError):
        raise ValueError(f"{weights} does not hold the weights of FID's Inception V3.") from None


def _from_timm(name: str, weights: Any) -> tuple[torch.nn.Module, dict]:
    import timm

    if ":" not in name and not timm.is_model(name):
        raise ValueError(f"There is no extractor {name!r}. Give {INCEPTION!r}, or the name of a timm model.")
    source = {} if weights is None else {"pretrained_cfg_overlay": {"state_dict": _read_weights(weights)}}
    try:
        with torch.random.fork_rng([]):
            network = timm.create_model(name, pretrained=True, num_classes=0, **source)
    except RuntimeError as error:
        raise ValueError(f"timm cannot load {name}: {str(error)[:300]}") from None
    return network, timm.data.resolve_model_data_config(network)
