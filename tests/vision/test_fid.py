import os

import numpy as np
import pytest
import timm
import torch
from scipy import linalg
from torch_fidelity import feature_extractor_inceptionv3 as published

from fastml.metrics import FeatureStatistics, frechet_distance
from fastml.vision import fid, image_statistics


def test_it_is_the_textbook_formula(tiny_extractor, rng):
    a, b = rng.integers(256, size=(2, 150, 160, 160, 3), dtype=np.uint8) // np.uint8([1, 2]).reshape(2, 1, 1, 1, 1)
    network = timm.create_model("test_resnet", checkpoint_path=tiny_extractor["weights"]).eval()
    network.reset_classifier(0)
    with torch.no_grad():
        x, y = (network(torch.tensor(side).permute(0, 3, 1, 2) / 127.5 - 1).double().numpy() for side in (a, b))
    first, second = np.cov(x.T), np.cov(y.T)
    root_trace = np.sqrt(linalg.eigvals(first @ second)).real.sum()  # `sqrtm` can give NaN, as the product is singular
    textbook = np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(first + second) - 2 * root_trace
    assert fid(a, b, **tiny_extractor) == pytest.approx(textbook, rel=1e-4)


def test_folders_arrays_and_statistics_agree(tiny_extractor, squares, folder_of, tmp_path, capsys):
    a, b = squares(9), 255 - squares(7)
    expected = fid(a, b, **tiny_extractor)
    assert "9/9" in capsys.readouterr().err
    image_statistics(folder_of("a", a), batch_size=2, **tiny_extractor).save(tmp_path / "a.npz")
    np.save(tmp_path / "b.npy", b)
    assert fid(tmp_path / "a.npz", tmp_path / "b.npy", **tiny_extractor) == pytest.approx(expected, rel=1e-4)
    assert fid(tmp_path / "a.npz", image_statistics(b, **tiny_extractor)) == pytest.approx(expected, rel=1e-4)


def test_two_extractors_are_never_mixed(tiny_extractor, squares):
    first = image_statistics(images := squares(3), **tiny_extractor)
    torch.save(timm.create_model("test_resnet").state_dict(), tiny_extractor["weights"])
    second = image_statistics(images, **tiny_extractor)
    for mix in fid, frechet_distance, FeatureStatistics.merge, lambda a, _: fid(a, images, **tiny_extractor):
        with pytest.raises(ValueError, match="different extractors, 'test_resnet@"):
            mix(first, second)
    with pytest.raises(ValueError, match="'test_resnet' and 'inception'"):
        fid(first, images)
    second.extractor = None
    with pytest.warns(UserWarning, match="do not say which extractor"):
        assert fid(second, images, **tiny_extractor) == pytest.approx(0, abs=1e-6)


def test_real_weights_see_noise(squares, rng):
    clean, noise, name = squares(6) / 255, rng.normal(size=(6, 16, 16)), "timm/inception_v3.tv_in1k"
    reference = image_statistics(clean, name)
    scores = [fid(reference, (clean + level * noise).clip(0, 1), name) for level in (0, 0.03, 0.3)]
    assert (len(reference.mean), abs(scores[0]) < 1e-3, 1 < scores[1] < scores[2]) == (2048, True, True)


def test_the_default_is_torch_fidelitys_network_at_each_images_own_size(squares, folder_of, tmp_path, monkeypatch):
    """With random weights, as the published ones are a download."""
    with monkeypatch.context() as patch:
        patch.setattr(published, "load_state_dict_from_url", lambda *a, **k: None)
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *a: None)
        network = published.FeatureExtractorInceptionV3("any", ["2048"])
    for weight in network.parameters():
        weight.mul_(2.5 if weight.ndim == 4 else 1)
    torch.save(network.state_dict(), tmp_path / "inception.pth")
    images = [*squares(1, (20, 30, 3)), *squares(1, (400, 310, 3)), *squares(1, (20, 30, 3))]
    expected = torch.cat([network(torch.tensor(image).permute(2, 0, 1)[None])[0] for image in images]).double()
    found = image_statistics(folder_of("a", images), weights=tmp_path / "inception.pth")
    assert found.extractor.startswith("inception@")
    assert np.trace(found.covariance) == pytest.approx(expected.var(0).sum().item(), rel=1e-3, abs=0)


@pytest.mark.parametrize("extractor", ["inception", "test_resnet"])
def test_a_file_of_weights_runs_no_code(extractor, squares, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Payload(), tmp_path / "weights.pth")
    with pytest.raises(ValueError, match="more than plain weights"):
        image_statistics(squares(2), extractor, weights=tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()


def test_mistakes(squares, tiny_extractor):
    with pytest.raises(ValueError, match="at least 2 images"):
        fid(squares(2), squares(1))
    with pytest.raises(ValueError, match="no extractor 'inceptoin'"):
        fid(squares(2), squares(2), "inceptoin")
    with pytest.raises(ValueError, match="not hold the weights"):
        fid(squares(2), squares(2), weights=tiny_extractor["weights"])
