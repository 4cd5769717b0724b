import copy
import pickle

import numpy as np
import pytest
from scipy import linalg

import fastml
from fastml.metrics import FeatureStatistics, frechet_distance
from tests.tables import FORMS, table


def by_singular_values(a, b):
    A, B = ((X - X.mean(axis=0)) / np.sqrt(len(X) - 1) for X in (a, b))
    return (
        ((a.mean(axis=0) - b.mean(axis=0)) ** 2).sum() + (A**2).sum() + (B**2).sum() - 2 * linalg.svdvals(A @ B.T).sum()
    )


def statistics(X):
    return FeatureStatistics().update(X)


@pytest.mark.parametrize("n_features", [1, 5, 17, 100, 300])
def test_the_value_is_that_of_scipys_matrix_root(n_features, rng):
    a, b = rng.normal(size=(900, n_features)), rng.exponential(size=(700, n_features))
    first, second = (np.atleast_2d(np.cov(X, rowvar=False)) for X in (a, b))
    expected = ((a.mean(axis=0) - b.mean(axis=0)) ** 2).sum() + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second)
    )
    assert frechet_distance(a, b) == pytest.approx(expected.real, rel=1e-12)


@pytest.mark.parametrize(
    "shape", [(2, 2, 9), (10, 30, 64), (64, 65, 64), (20, 500, 64), (280, 900, 300), (900, 800, 300)], ids=str
)
@pytest.mark.parametrize(
    "kind", ["normal", "duplicates", "constant", "mixed units", "tiny unit", "huge unit", "rare indicators"]
)
def test_singular_covariances_and_few_rows(shape, kind):
    a, b = table(kind, shape[0], shape[2]), table(kind, shape[1], shape[2], seed=1)
    a[:, 0], b[:, 1] = 0, b[:, 2]
    expected = pytest.approx(by_singular_values(a, b), rel=1e-10)
    for pair in (a, b), (b, a), (statistics(a), b), (statistics(a), statistics(b)):
        assert frechet_distance(*pair) == expected


@pytest.mark.parametrize("shape", [(10, 64), (500, 64), (900, 300)], ids=str)
def test_a_set_is_at_no_distance_from_itself(shape):
    X = table("normal", *shape) * np.logspace(0, -6, shape[1]) @ linalg.qr(table("normal", shape[1], shape[1]))[0]
    for side in X, statistics(X):
        assert 0 <= frechet_distance(side, X) < 1e-10
        assert frechet_distance(side, X + 0.5) == pytest.approx(shape[1] / 4, abs=1e-10)


def test_neither_an_offset_nor_the_threads_move_it(rng):
    a, b = rng.normal(size=(2, 700, 300))
    expected = frechet_distance(a, b)
    assert frechet_distance(a + 1e8, b + 1e8) == pytest.approx(expected, rel=1e-7)
    with fastml.config_context(n_threads=1):
        assert frechet_distance(a, b) == expected


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_input(form, rng):
    a, b = rng.integers(99, size=(40, 7)) * 1.0, rng.integers(99, size=(5, 7)) * 1.0
    assert frechet_distance(form(a), form(b)) == pytest.approx(by_singular_values(a, b), rel=1e-12)


def test_batches_and_merges_give_the_whole(rng):
    X = rng.normal(size=(1000, 19)) + 1e3 + np.arange(1000)[:, None] / 100
    batches, streamed, merged = np.split(X, [0, 1, 2, 2, 50, 700]), FeatureStatistics(), FeatureStatistics()
    for batch in batches:
        streamed.update(batch)
        merged.merge(pickle.loads(pickle.dumps(statistics(batch))))
    for found in streamed, merged:
        assert found.count == 1000
        np.testing.assert_allclose(found.mean, X.mean(axis=0), rtol=1e-14)
        np.testing.assert_allclose(found.covariance, np.cov(X, rowvar=False), rtol=1e-12)
    np.testing.assert_allclose(merged.merge(merged).covariance, np.cov(np.r_[X, X], rowvar=False), rtol=1e-12)


def test_a_saved_file_is_pytorch_fids_and_can_be_added_to(tmp_path, rng):
    X, path = rng.normal(size=(60, 5)), tmp_path / "no suffix"
    statistics(X[:40]).save(path)
    assert list(tmp_path.iterdir()) == [path]
    with np.load(path) as arrays:
        np.testing.assert_allclose(arrays["mu"], X[:40].mean(axis=0))
        np.testing.assert_allclose(arrays["sigma"], np.cov(X[:40], rowvar=False))
    for whole in FeatureStatistics.load(path).update(X[40:]), statistics(X[40:]).merge(FeatureStatistics.load(path)):
        np.testing.assert_allclose(whole.covariance, np.cov(X, rowvar=False), rtol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-6)])
@pytest.mark.parametrize("n_rows", [20, 300])
def test_pytorch_fids_files_load(dtype, tolerance, n_rows, tmp_path, rng):
    a, b, path = rng.normal(size=(n_rows, 50)), rng.normal(size=(200, 50)), tmp_path / "a.npz"
    np.savez_compressed(path, mu=a.mean(axis=0).astype(dtype), sigma=np.cov(a, rowvar=False).astype(dtype))
    loaded = FeatureStatistics.load(path)
    assert frechet_distance(loaded, b) == pytest.approx(by_singular_values(a, b), rel=tolerance)
    with pytest.raises(ValueError, match="no count"):
        loaded.update(b)
    for loaded.count in 0, 1, -5, "50":
        with pytest.raises(ValueError, match="count must be"):
            loaded.update(b)
    loaded.count = n_rows
    np.testing.assert_allclose(loaded.update(b).covariance, np.cov(np.r_[a, b], rowvar=False), atol=tolerance)


@pytest.mark.parametrize(
    ("batch", "message"),
    [(np.full((2, 3), np.nan), "NaN"), (np.eye(4), "4 features"), (np.ones(3), "2D"), (1e200 * np.eye(3), "overflow")],
)
def test_a_bad_batch_is_refused_and_loses_nothing(batch, message):
    found = statistics(np.eye(3))
    with pytest.raises(ValueError, match=message):
        found.update(batch)
    with pytest.raises(ValueError, match=message.replace("4 features", "b has 4")):
        frechet_distance(found, batch)
    np.testing.assert_array_equal(found.covariance, statistics(np.eye(3)).covariance)


def test_too_few_rows_and_too_many_features():
    for side in np.ones((1, 3)), statistics(np.ones((1, 3))), FeatureStatistics():
        with pytest.raises(ValueError, match=r"minimum of 2|need at least"):
            frechet_distance(side, np.eye(3))
    with pytest.raises(ValueError, match="at most 32,768"):
        statistics(np.ones((2, 150_000)))


@pytest.mark.parametrize("n_rows", [20, 300])
def test_a_singular_covariance_from_float32_moments(n_rows, tmp_path, rng):
    a, b = np.maximum(rng.normal(size=(2, n_rows, 600)) + 1, 0).astype("f4")
    mean = a.mean(axis=0)
    np.savez(tmp_path / "a.npz", mu=mean, sigma=(a.T @ a - n_rows * np.outer(mean, mean)) / (n_rows - 1))
    assert frechet_distance(FeatureStatistics.load(tmp_path / "a.npz"), b) == pytest.approx(
        frechet_distance(a, b), rel=1e-5
    )


def test_a_copy_shares_nothing():
    original = statistics(np.eye(3))
    copy.copy(original).update(9 * np.eye(3))
    np.testing.assert_array_equal(original.covariance, statistics(np.eye(3)).covariance)
