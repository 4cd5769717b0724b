import numpy as np
import pytest
import timm
import torch
from PIL import Image


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def squares(rng):
    """Bright squares on black, as uint8."""

    def draw(count, shape=(16, 16)):
        images = np.zeros((count, *shape), np.uint8)
        for image, (top, left) in zip(images, rng.integers(8, size=(count, 2)), strict=True):
            image[top : top + 7, left : left + 7] = rng.integers(128, 256, shape[2:])
        return images

    return draw


@pytest.fixture
def folder_of(tmp_path):
    def write(name, images, suffix=".png"):
        (folder := tmp_path / name).mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / f"{number:02}{suffix}")
        return folder

    return write


@pytest.fixture
def tiny_extractor(tmp_path):
    """The options for a small timm model with random weights."""
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.pth")
    return {"extractor": "test_resnet", "weights": tmp_path / "weights.pth"}
