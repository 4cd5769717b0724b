"""The targets of the node being split, in the one form that the search knows.

A row adds *amounts* to *channels*: its weight to that of its class, or its weighted target to that of the output.
A side of a split is then just a sum for each channel. Amounts are scaled by a power of two and rounded up to
integers whose total float64 holds exactly. So sums do not depend on their order or on the number of threads, and
two features that part the rows alike tie exactly. Targets are measured from the node's least, in units of their
range, so neither their offset nor their unit matters.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._cpu.simd import filled, store
from fastml._cpu.target import LANES_32
from fastml._cpu.trees.table import Record
from fastml._runtime.compiler import helper, inlined, reordered

GINI, ENTROPY, SQUARED_ERROR, POISSON = range(4)
WEIGHT, COUNT, FIRST_TARGET = range(3)  # channels
EPSILON = 2.0**-52

_GRID = 2.0**51
_LOG_OF_2 = math.log(2.0)
_LEAST_AMOUNT = 1e-300  # so that no row's vanishes
_LARGEST_PLAIN_TARGET = 4096
_LARGEST_NOISE = 2.0**-26  # targets that differ in their last bit are one value, if scikit-learn finds so too
_SCREENING_ERROR = 1e-10  # relative to the largest gain that a node's sums could give

SUMMARY = np.dtype(
    [
        ("weight", np.float64),  # in the user's units
        ("impurity", np.float64),
        ("least_weight", np.float64),  # of a side, as an amount
        ("slope", np.float64),  # the most that a unit of weight adds to a target's channel
        ("unit", np.float64),  # of the target, for an amount of 1 at a weight of 1
        ("shrink", np.float64),  # from half a target's rise above the least, to less than 1
        ("root_unit", np.float64),
        ("margin", np.float64),  # by how much a screened gain may mislead
        ("n_rows", np.int64),
        ("n_tallied", np.int64),  # how many of `channels` are in use
        ("first_target", np.int64),  # among `channels`
        ("end_screened", np.int64),
        ("is_one_target", np.bool_),  # the only entries are a regression target and its weight
        ("is_plain", np.bool_),  # targets and weights are small integers, on which scikit-learn's sums are exact
    ],
    align=True,
)


class Targets(NamedTuple):
    labels: np.ndarray  # [row, output]; empty for regression
    values: np.ndarray  # [row, output]; empty for classification
    weights: np.ndarray


class Node(NamedTuple):
    summary: Record
    targets: Targets
    rows: np.ndarray  # filled out to whole vectors with repeats of the first
    amounts: np.ndarray  # [entry, position]. A row's entries are its first output, and maybe its weight and count.
    slots: np.ndarray  # plus the entry's base, each amount's channel. Those of a regression stay unwritten zeros.
    bases: np.ndarray
    totals: np.ndarray  # by channel
    floors: np.ndarray  # by channel, the least target, in `unit`s
    lows: np.ndarray  # by output, the least target
    channels: np.ndarray  # those that have any amount, in order
    output_ends: np.ndarray  # in `channels`


@inlined
def _power_above(x: float) -> float:
    """The least power of two above `x`, within what can safely be inverted."""
    exponent = min(max(int(np.float64(x).view(np.int64) >> 52) + 1, 64), 2046)
    return np.int64(exponent << 52).view(np.float64)


@inlined
def amount_of(weight: float, scale: float) -> int:
    return math.ceil(weight * scale + _LEAST_AMOUNT)


@inlined
def weight_scale(rules: Record, weight: float) -> float:
    """From a row's weight to its amount, in a node of this weight."""
    return 1.0 if rules.whole_weights else _GRID / _power_above(weight)


@reordered
def _total(weights: np.ndarray, rows: np.ndarray) -> float:
    total = 0.0
    for i in range(len(rows)):
        total += weights[rows[i]]
    return total


@inlined
def n_filled_out(node: Node) -> int:
    return (node.summary.n_rows + LANES_32 - 1) & -LANES_32


@helper
def load_node(node: Node, rows: np.ndarray, rules: Record, value: np.ndarray) -> bool:
    """Set the node up for these rows, write its [output, class] prediction, and say whether it is pure."""
    summary, weight = node.summary, 0.0 if rules.whole_weights else _total(node.targets.weights, rows)
    scale = weight_scale(rules, weight)
    summary.n_rows, summary.n_tallied, summary.weight = len(rows), 0, weight
    summary.is_one_target = rules.criterion > ENTROPY and len(node.slots) == 2 and len(value) == 1
    for i in range(len(rows)):
        node.rows[i] = rows[i]
    store(node.rows, (len(rows),), filled(rows[0]))
    if rules.min_samples_leaf > 1:
        entry = len(node.slots) - 1
        for i in range(len(rows)):
            node.amounts[entry, i] = 1
        node.totals[COUNT] = len(rows)
        use_channel(node, COUNT)
    if rules.criterion <= ENTROPY:
        is_pure = _load_classes(node, rows, rules, scale, value)
    else:
        is_pure = _load_values(node, rows, rules, scale, value)
    if rules.whole_weights:
        summary.weight = node.totals[WEIGHT]
    summary.least_weight = max(rules.min_weight_leaf * scale, 1.0)
    return is_pure


@inlined
def use_channel(node: Node, channel: int) -> None:
    node.channels[node.summary.n_tallied] = channel
    node.summary.n_tallied += 1


@inlined
def _share(node: Node, position: int, output: int) -> float:
    return (node.targets.values[node.rows[position], output] / 2 - node.lows[output] / 2) * node.summary.shrink


@helper
def tally_further_outputs(node: Node, tallies: np.ndarray, position: int, bin_number: int) -> None:
    """Their amounts are worked out each time. Every thread would otherwise hold as much again as all of `y`."""
    n_outputs, labels = len(node.output_ends), node.targets.labels
    n_classes = (len(node.totals) - FIRST_TARGET) // n_outputs
    for output in range(1, n_outputs):
        if labels.size:
            label, amount = labels[node.rows[position], output], node.amounts[0, position]
        else:
            label, amount = (
                0,
                math.ceil(node.amounts[1, position] * _share(node, position, output) * node.summary.slope),
            )
        tallies[FIRST_TARGET + output * n_classes + label, bin_number] += amount


@helper
def _load_classes(node: Node, rows: np.ndarray, rules: Record, scale: float, value: np.ndarray) -> bool:
    totals, (n_outputs, n_classes) = node.totals, value.shape
    for channel in range(FIRST_TARGET, len(totals)):
        totals[channel] = 0
    labels, weights, slots, amounts = node.targets.labels, node.targets.weights, node.slots[0], node.amounts[0]
    weight = of_second = 0
    for i in range(len(rows)):
        amounts[i] = amount = amount_of(weights[rows[i]], scale)
        slots[i] = label = labels[rows[i], 0]
        weight += amount
        if n_classes == 2:  # sums in registers do not wait for one another
            of_second += amount * label
        else:
            totals[FIRST_TARGET + label] += amount
    if n_classes == 2:
        totals[FIRST_TARGET], totals[FIRST_TARGET + 1] = weight - of_second, of_second
    for output in range(1, n_outputs):
        for i in range(len(rows)):
            totals[FIRST_TARGET + output * n_classes + labels[rows[i], output]] += amounts[i]
    return describe_classes(node, rules, weight, value)


@inlined
def describe_classes(node: Node, rules: Record, weight: int, value: np.ndarray) -> bool:
    """From the classes' totals. Say whether the node is pure."""
    summary, totals, (n_outputs, n_classes) = node.summary, node.totals, value.shape
    summary.first_target = summary.n_tallied
    for output in range(n_outputs):
        first = FIRST_TARGET + output * n_classes
        for label in range(n_classes):
            channel = first + label
            value[output, label] = totals[channel] / weight
            node.channels[summary.n_tallied] = channel
            summary.n_tallied += totals[channel] > 0
        totals[WEIGHT], node.output_ends[output] = weight, summary.n_tallied
    # Of two classes, the second adds as much to a Gini gain as the first.
    is_mirrored = rules.criterion == GINI and n_outputs == 1 and summary.n_tallied - summary.first_target == 2
    summary.end_screened = summary.n_tallied - is_mirrored
    summary.slope, summary.margin = 1.0, _SCREENING_ERROR * totals[WEIGHT] * n_outputs
    summary.impurity = class_impurity(node, rules.criterion, totals)
    return summary.impurity <= EPSILON


@inlined
def _log(x: float) -> float:
    """The C library's, which scikit-learn uses too."""
    return math.log(x)


@helper
def class_impurity(node: Node, criterion: int, sums: np.ndarray) -> float:
    """Operation for operation as scikit-learn has it, since its rounding decides between splits that tie."""
    weight, impurity, start = float(sums[WEIGHT]), 0.0, node.summary.first_target
    for end in node.output_ends:
        squares = 0.0
        for at in range(start, end):
            amount = float(sums[node.channels[at]])
            squares += amount * amount
            if criterion == ENTROPY and amount > 0:
                impurity -= amount / weight * (_log(amount / weight) / _LOG_OF_2)
        if criterion == GINI:
            impurity += 1.0 - squares / (weight * weight)
        start = end
    return impurity / len(node.output_ends)


@helper
def _load_values(node: Node, rows: np.ndarray, rules: Record, scale: float, value: np.ndarray) -> bool:
    summary, n_outputs, weight = node.summary, len(value), 0
    for i in range(len(rows)):
        node.amounts[1, i] = amount_of(node.targets.weights[rows[i]], scale)
        weight += node.amounts[1, i]
    node.totals[WEIGHT] = weight
    half_range, extent, is_pure = 0.0, 0.0, True  # a whole range could overflow
    for output in range(n_outputs):
        low = high = node.targets.values[rows[0], output]
        for row in rows:
            y = node.targets.values[row, output]
            low, high = low if low < y else y, high if high > y else y
        value[output, 0] = node.lows[output] = low
        half_range, extent = max(half_range, high / 2 - low / 2), max(extent, high, -low)
        is_pure &= are_one_value(low, high)
    summary.impurity = 0.0
    if is_pure:
        return True
    half_span = choose_unit(node, rules, half_range, extent)
    for output in range(n_outputs):
        value[output, 0] = _load_output(node, rows, output, half_span, rules)
    summary.end_screened = summary.n_tallied
    summary.impurity /= n_outputs
    return False


@inlined
def are_one_value(low: float, high: float) -> bool:
    return high - low <= min(2 * EPSILON * abs(high), _LARGEST_NOISE)


@inlined
def choose_unit(node: Node, rules: Record, half_range: float, extent: float) -> float:
    """For the targets' amounts. Return the power of two above half their range."""
    summary, weight, n_outputs = node.summary, node.totals[WEIGHT], len(node.lows)
    half_span, summary.slope = _power_above(half_range), 2 * _GRID / _power_above(float(weight))
    summary.unit, summary.shrink = half_span / summary.slope * 2, 1 / half_span
    summary.is_plain = rules.whole_targets and rules.whole_weights and extent <= _LARGEST_PLAIN_TARGET
    summary.margin = EPSILON * 64 * weight * n_outputs * (extent / summary.unit) ** 2 if summary.is_plain else 0.0
    use_channel(node, WEIGHT)
    summary.first_target = summary.n_tallied
    return half_span


@inlined
def widen_margin(node: Node, rules: Record, channel: int) -> None:
    """For one more output of a regression."""
    total, summary = node.totals[channel], node.summary
    if rules.criterion == SQUARED_ERROR:
        summary.margin += _SCREENING_ERROR * total * summary.slope
    else:
        summary.margin += _SCREENING_ERROR * (total + node.floors[channel] * node.totals[WEIGHT])


@inlined
def _load_output(node: Node, rows: np.ndarray, output: int, half_span: float, rules: Record) -> float:
    """Add the output's share to the summary, and return its mean."""
    summary, channel, weights = node.summary, FIRST_TARGET + output, node.amounts[1]
    y, low, slope, weight = node.targets.values[:, output], node.lows[output], summary.slope, node.totals[WEIGHT]
    total, shares, squares = 0, 0.0, 0.0
    for i in range(len(rows)):
        share = _share(node, i, output)
        weighted = weights[i] * share
        amount = math.ceil(weighted * slope)
        if not output:
            node.amounts[0, i] = amount
        total, shares, squares = total + amount, shares + weighted, squares + weighted * share
    node.totals[channel], node.floors[channel] = total, low / summary.unit
    use_channel(node, channel)
    widen_margin(node, rules, channel)
    rise = shares / weight * half_span
    mean, variance = low + rise + rise, max(squares / weight - (shares / weight) ** 2, 0.0)
    given_weight = weight if rules.whole_weights else summary.weight
    if not rules.whole_weights:
        mean, variance = _moments(y, node.targets.weights, rows, given_weight, summary.shrink)
    if rules.criterion == SQUARED_ERROR:
        summary.impurity += variance * 4 * half_span * half_span
    elif mean > 0:
        for i in range(len(rows)):
            summary.impurity += (
                node.targets.weights[rows[i]] / given_weight * mean * deviance((y[rows[i]] - mean) / mean)
            )
    else:
        summary.impurity = math.inf  # as in scikit-learn, where an output has only zeros
    return mean


@helper
def _moments(y: np.ndarray, weights: np.ndarray, rows: np.ndarray, total: float, shrink: float) -> tuple[float, float]:
    """By the weights as given: amounts are rounded up, and would overrate a far target of next to no weight."""
    guess = rise = variance = 0.0
    for row in rows:
        guess += weights[row] / total * y[row]
    for row in rows:
        gap, share = (y[row] / 2 - guess / 2) * shrink, weights[row] / total
        rise, variance = rise + share * gap, variance + share * gap * gap
    return guess + rise / shrink * 2, max(variance - rise * rise, 0.0)


@helper
def deviance(excess: float) -> float:
    """r log r - r + 1 for the ratio r = 1 + excess, in a form that keeps its digits near 1."""
    return (1 + excess) * math.log1p(excess) - excess if excess > -1 else 1.0
