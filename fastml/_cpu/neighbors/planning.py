"""Choose, from a sample of the rows, whether codes will pay and along which axes. No answer depends on it."""

import numpy as np

from fastml._cpu.codes import RADIUS, Frame
from fastml._runtime.threads import serial_blas
from fastml._sampling import sample_rows

_PROBES = 64
_SAMPLE_ROWS = 1024
_MOST_BLURRED_SHARE = 0.005
_AXIS_COUNTS = (32, 64, 96, 128, 160, 192)
_FEWEST_ROWS_TO_PROJECT = 8 * _SAMPLE_ROWS
_MEASURING_COST = 24  # of one feature of a survivor, against one feature of a code in a tile


def plan_codes(X: np.ndarray, frame: Frame) -> tuple[bool, np.ndarray | None]:
    """Whether to use codes, and the orthonormal axes to project on first, if any."""
    with serial_blas():
        sample = sample_rows(X, min(2 * _SAMPLE_ROWS, len(X) // 4))
        with np.errstate(over="ignore"):
            sample = np.clip((sample - frame.centre) * frame.scale, -RADIUS, RADIUS)
        training, trial = np.array_split(sample, 2)
        distances = _probe_distances(trial)
        # Repeated rows and tight, far-flung clusters have codes that cannot tell them apart.
        if np.mean(distances < (4 * frame.slack) ** 2) > _MOST_BLURRED_SHARE:
            return False, None
        counts = [count for count in _AXIS_COUNTS if 3 * count <= X.shape[1]]
        if not counts or len(X) < _FEWEST_ROWS_TO_PROJECT:
            return True, None
        axes = _leading_axes(training, counts[-1])
        along_axes, nearest = trial @ axes.T, distances.min(axis=1, keepdims=True)
        costs = {X.shape[1]: float(X.shape[1])}
        for count in counts:
            survivors = np.mean(_probe_distances(along_axes[:, :count]) < nearest)
            costs[count] = count + survivors * X.shape[1] * _MEASURING_COST
    best = min(costs, key=costs.__getitem__)
    return True, None if best == X.shape[1] else np.ascontiguousarray(axes[:best])


def _probe_distances(points: np.ndarray) -> np.ndarray:
    """Squared distances from the first few points to the rest."""
    n_probes = min(_PROBES, len(points) // 2)
    norms = np.einsum("ij,ij->i", points, points)
    return norms[:n_probes, None] + norms[n_probes:] - 2 * points[:n_probes] @ points[n_probes:].T


def _leading_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Roughly the first principal axes, by one step of subspace iteration, and orthonormal in any case."""
    centred = ((points - points.mean(axis=0)) / RADIUS).astype(np.float32)
    span = centred.T @ (centred @ centred[:count].T)
    axes = np.linalg.qr(span.astype(np.float64)).Q.T
    scores = centred @ axes.T.astype(np.float32)
    rotation = np.linalg.eigh((scores.T @ scores).astype(np.float64)).eigenvectors
    return rotation[:, ::-1].T @ axes
