"""Error-based pruning (Quinlan, 1993): a subtree gives way to a leaf, or to its largest branch, if that looks no worse.

A leaf's errors are reckoned at the top of a confidence interval, which is wide where it has few cases.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from fastml._cpu.c45 import LEAF, Cases
from fastml.tree._c45.draft import Draft

_ALLOWANCE = 0.1 + 1e-9  # errors that a simpler tree may add


def prune(draft: Draft, confidence: float) -> None:
    """A tree may be deeper than Python's stack, so each call yields the calls that it needs."""
    calls = [_prune(draft, np.zeros(1, np.int64), draft.root, confidence)]
    while calls:
        if batch := next(calls[-1], None):
            calls.append(_prune(draft, *batch, confidence))
        else:
            calls.pop()


def _prune(draft: Draft, ids: np.ndarray, cases: Cases, confidence: float) -> Iterator[tuple[np.ndarray, Cases]]:
    draft.errors[ids] = pessimistic_errors(cases.counts, confidence)
    if not (is_split := draft.is_split(ids)).any():
        return
    ids, cases = ids[is_split], cases.of(is_split)
    children, division = draft.branch_out(ids, cases)
    yield from draft.batches(children, division.cases)
    by_weight = np.lexsort([draft.nodes["weight"][children], division.parents])
    largest = children[by_weight[draft.nodes["n_children"][ids].cumsum() - 1]]
    as_leaf, as_tree = draft.errors[ids], np.bincount(division.parents, draft.errors[children])
    del division
    as_branch = _errors_under(draft, largest, cases, confidence)
    is_cut = as_leaf <= np.minimum(as_tree, as_branch) + _ALLOWANCE
    is_raised = ~is_cut & (as_branch <= as_tree + _ALLOWANCE)
    draft.nodes["feature"][ids[is_cut]], draft.errors[ids[~is_cut]] = LEAF, as_tree[~is_cut]
    draft.take_tests(ids[is_raised], largest[is_raised])
    yield ids[is_raised], cases.of(is_raised)


def _errors_under(draft: Draft, tops: np.ndarray, cases: Cases, confidence: float) -> np.ndarray:
    """If these subtrees were given these cases."""
    errors, waiting = np.zeros(len(tops)), [(np.arange(len(tops)), tops, cases)]
    while waiting:
        owners, ids, cases = waiting.pop()
        is_split = draft.is_split(ids)
        np.add.at(errors, owners[~is_split], pessimistic_errors(cases.counts[~is_split], confidence))
        if is_split.any():
            division = draft.divide(ids[is_split], cases.of(is_split))
            owners, places = owners[is_split][division.parents], np.arange(len(division.parents))
            waiting += [
                (owners[own], division.children[own], part) for own, part in draft.batches(places, division.cases)
            ]
    return errors


def pessimistic_errors(counts: np.ndarray, confidence: float) -> np.ndarray:
    """For each leaf. The bound is exact for no errors, and Wilson's with a continuity correction from one on."""
    n, z = counts.sum(axis=1), ndtri(1 - confidence)
    errors = n - counts.max(axis=1)
    with np.errstate(all="ignore"):
        corrected = np.maximum(errors, 1) + 0.5
        wilson = (corrected + z * z / 2 + z * np.sqrt(corrected * (1 - corrected / n) + z * z / 4)) / (1 + z * z / n)
        from_one, for_none = np.where(corrected >= n, np.maximum(n, 1), wilson), -n * np.expm1(np.log(confidence) / n)
    return for_none + np.minimum(errors, 1) * (from_one - for_none)
