"""Each step of k-means gives the naive answer, however much it skipped."""

import numpy as np
import pytest

from fastml._cpu import kmeans
from fastml._cpu.codes import fit_frame
from fastml._cpu.kmeans import direct
from fastml._cpu.kmeans.measuring import label_one_by_one
from fastml._cpu.kmeans.repeats import find_repeats
from tests import reference
from tests.tables import KINDS, table


@pytest.fixture(autouse=True, params=["by codes", "directly"])
def _method(request, monkeypatch):
    monkeypatch.setattr(kmeans, "codes_pay", lambda *_: request.param == "by codes")


def check_steps(X, weights, centres, n_steps):
    clustering, previous = kmeans.prepare(X, weights).start_clustering(centres), None
    for _ in range(n_steps):
        changed, labels = clustering.assign(centres), reference.labels(X, centres)
        np.testing.assert_array_equal(clustering.labels(), labels)
        assert changed == (not np.array_equal(labels, previous))
        (means, masses), expected = clustering.means(), reference.means(X, weights, labels, len(centres))
        np.testing.assert_allclose(masses, expected[1], rtol=1e-12)
        scale = reference.means(np.abs(X), weights, labels, len(centres))[0]
        assert (np.abs(means - expected[0]) <= 1e-12 * scale)[masses > 0].all()
        centres, previous = np.where(masses[:, None] > 0, means, centres), labels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_features", "n_clusters", "dtype"), [(2, 7, np.float64), (45, 95, np.float64), (5, 300, np.float32)]
)
def test_lloyd_steps(rng, kind, n_features, n_clusters, dtype):
    X = table(kind, 1100, n_features, dtype)
    weights = rng.random(len(X)) * (rng.random(len(X)) < 0.9)
    check_steps(X, weights, X[rng.choice(len(X), n_clusters, replace=False)].astype(np.float64), 8)


@pytest.mark.parametrize("seed", range(40))
def test_any_shape(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features, n_clusters = (int(2 ** rng.uniform(0, top)) for top in (11, 7, 8))
    X = table(rng.choice(list(KINDS)), n_rows, n_features, seed=seed)
    check_steps(X, np.ones(n_rows), X[rng.integers(n_rows, size=n_clusters)], 4)


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_survive_centres_that_jump(rng, kind):
    X = table(kind, 900, 40)
    centres = X[:90].copy()
    clustering = kmeans.prepare(X, np.ones(len(X))).start_clustering(centres)
    for size in [0, 1e-9, 1e-4, 1e-2, 1, 1e3, 1e40, 0, 1e-3]:
        centres = centres.copy()
        moved = rng.choice(90, 5, replace=False)
        centres[moved] += size * (X[rng.integers(900, size=5)] - X[rng.integers(900, size=5)])
        centres[rng.integers(90)] = X[rng.integers(900)]
        clustering.assign(centres)
        np.testing.assert_array_equal(clustering.labels(), reference.labels(X, centres))


def test_a_huge_row_leaves_no_trace_in_a_cluster_that_it_left():
    X = np.array([[0.1], [0.2], [0.6], [1e25]])
    clustering = kmeans.prepare(X, np.ones(4)).start_clustering(np.zeros((2, 1)))
    clustering.assign(np.array([[0.0], [-1e25]]))
    clustering.assign(np.array([[0.0], [1e25]]))
    np.testing.assert_allclose(clustering.means()[0], [[0.3], [1e25]], rtol=1e-15)


def test_copies_of_a_row_average_to_that_very_row(rng):
    rows = rng.normal(size=(5, 30))
    clustering = kmeans.prepare(rows.repeat(49, axis=0), rng.random(245)).start_clustering(rows)
    clustering.assign(rows)
    np.testing.assert_array_equal(clustering.means()[0], rows)


def test_repeated_rows_are_clustered_once(rng):
    X = rng.integers(12, size=(20_000, 3)) * 1.0
    repeats = find_repeats(X)
    assert len(repeats.kept) == 12**3
    np.testing.assert_array_equal(X[repeats.kept][repeats.stand_in], X)
    check_steps(X, rng.random(len(X)), X[:20].copy(), 5)


def test_too_few_repeats_are_left_alone(rng):
    X = rng.normal(size=(20_000, 2))
    assert find_repeats(X) is None
    X[::3] = 0
    assert find_repeats(X) is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("label", [kmeans.label, label_one_by_one])
def test_labels_of_new_rows(kind, label):
    X = table(kind, 1050, 13)
    np.testing.assert_array_equal(label(X[50:], X[:50]), reference.labels(X[50:], X[:50]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "n_features", "n_trials"), [(1, 1, 1), (569, 30, 4), (2500, 3, 13)])
def test_seeding_rounds(rng, kind, n_rows, n_features, n_trials):
    X, weights = table(kind, n_rows, n_features), rng.random(n_rows)
    seeding, chosen = kmeans.prepare(X, weights).start_seeding(), []
    for _ in range(6):
        trials = rng.integers(n_rows, size=n_trials)
        expected = [reference.potential(X, weights, [*chosen, trial]).sum() for trial in trials]
        np.testing.assert_allclose(seeding.score(trials), expected, rtol=1e-12)
        seeding.accept(n_trials - 1)
        chosen.append(trials[-1])
        running, fractions = reference.potential(X, weights, chosen).cumsum(), rng.random(20)
        np.testing.assert_array_equal(seeding.draw(fractions), running.searchsorted(fractions * running[-1]))


def test_centres_are_blurred_only_within_far_clouds(rng):
    X = rng.normal(size=(600, 20))
    far = X + 1e7 * rng.integers(3, size=(600, 1))
    assert direct.are_blurred(far[:100], fit_frame(far))
    assert not direct.are_blurred(X[:100], fit_frame(X))
    assert not direct.are_blurred(X[:20].repeat(5, axis=0), fit_frame(X))
