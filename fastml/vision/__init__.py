"""FID between sets of images, and three networks that make images. These run on PyTorch."""

from importlib.util import find_spec

if absent := [name for name in ("torch", "PIL", "safetensors", "tqdm") if find_spec(name) is None]:
    raise ImportError(f'fastml.vision needs {", ".join(absent)}: pip install "fastml-kernels[vision]"')

from fastml.vision._autoencoder import ConvAutoencoder
from fastml.vision._cyclegan import CycleGAN
from fastml.vision._fid import fid, image_statistics
from fastml.vision._model import load
from fastml.vision._pix2pix import Pix2Pix

__all__ = ["ConvAutoencoder", "CycleGAN", "Pix2Pix", "fid", "image_statistics", "load"]
