"""Drop-in replacements for `sklearn.metrics`."""

from fastml.metrics.pairwise import euclidean_distances, pairwise_distances, pairwise_distances_argmin_min

__all__ = ["euclidean_distances", "pairwise_distances", "pairwise_distances_argmin_min"]
