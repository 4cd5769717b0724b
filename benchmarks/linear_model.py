import numpy as np

from .common import LIBRARIES, Benchmark, FirstRun, find, make_table, word_counts


class LogisticRegression(Benchmark):
    params = (LIBRARIES, ["clustered 60-d", "word counts"], [2, 10], [10_000, 100_000])
    param_names = ("library", "table", "classes", "rows")

    def prepare(self, library, table, n_classes, rows):
        self.X, rng = (
            word_counts(rows) if table == "word counts" else make_table(table, rows),
            np.random.default_rng(1),
        )
        scores = self.X @ rng.standard_normal((self.X.shape[1], n_classes))
        self.y = ((scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.gumbel(size=scores.shape) / 3).argmax(
            axis=1
        )
        self.model = find(library, "linear_model.LogisticRegression")

    def work(self):
        return self.model(max_iter=1000).fit(self.X, self.y)

    def score(self, result):
        """The objective, for each row."""
        loss = -result.predict_log_proba(self.X)[np.arange(len(self.y)), self.y].sum()
        return (loss + (result.coef_**2).sum() / 2) / len(self.y)


class FirstLogisticRegression(FirstRun):
    script = "from {library}.linear_model import LogisticRegression; LogisticRegression().fit(X, X[:, 0] > 0)"
