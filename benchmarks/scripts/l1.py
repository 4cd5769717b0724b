"""Print the table of L1 logistic regression in docs/performance.md: `python -m benchmarks.scripts.l1`.

liblinear stops short of the optimum, so fastml is timed twice: until its objective is as low, and to the end.
"""

import warnings

import numpy as np

from ..common import best_time, find, print_blas, word_counts


def _words():
    X = word_counts(5000)
    signal = X @ np.random.default_rng(1).standard_normal(X.shape[1])
    return X, signal > np.median(signal)


def _rare_features():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 1500)) < 0.0015) * 10.0 ** rng.integers(-2, 6, 1500)
    signal = X / (X.std(axis=0) + 1e-9) @ rng.normal(size=1500)
    return X, 5 * signal / signal.std() + rng.logistic(size=len(X)) > 0


def _noise(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, :20].sum(axis=1) + rng.logistic(size=n_rows) > 0


TABLES = {
    "Word counts, 5,000 × 50,000, sparse": _words,
    "Rare unscaled features, 2,000 × 1,500, dense": _rare_features,
    "Normal noise, 2,000 × 2,000": lambda: _noise(2000, 2000),
    "Normal noise, 50,000 × 50": lambda: _noise(50_000, 50),
}


def _cells(X, y, C):
    def fit(library, max_iter=100):
        options = {"C": C, "l1_ratio": 1, "solver": "liblinear", "max_iter": max_iter, "random_state": 0}
        return find(library, "linear_model.LogisticRegression")(**options).fit(X, y)

    def objective(model):
        losses = np.logaddexp(0, np.where(y, -1, 1) * model.decision_function(X))
        return losses.sum() + (abs(model.coef_).sum() + abs(model.intercept_).sum()) / C

    theirs, ours = objective(fit("sklearn")), objective(fit("fastml"))
    enough = next(count for count in range(1, 101) if objective(fit("fastml", count)) <= theirs)
    seconds, to_match, to_end = best_time(fit, "sklearn"), best_time(fit, "fastml", enough), best_time(fit, "fastml")
    return (
        f"{seconds * 1000:,.0f} ms",
        f"{theirs / ours - 1:.0e}",
        f"**{seconds / to_match:.1f}×**",
        f"{seconds / to_end:.1f}×",
    )


def main():
    warnings.simplefilter("ignore")
    print_blas()
    print("| Data | `C` | liblinear | Its excess | fastml, to that objective | fastml, to the optimum |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, make in TABLES.items():
        for C in 1, 100:
            print(f"| {title if C == 1 else ''} | {C} | {' | '.join(_cells(*make(), C))} |".replace("|  |", "| |"))


if __name__ == "__main__":
    main()
