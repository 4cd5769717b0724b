from .common import DEVICES, LIBRARIES, Benchmark, DeviceBenchmark, FirstRun, find, make_table


class Matrix(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, ["euclidean", "manhattan"], [1000, 10_000])
    param_names = ("library", "device", "metric", "rows")

    def prepare(self, library, metric, rows):
        self.X = make_table("clustered 60-d", rows + 5000)
        self.function = find(library, "metrics.pairwise_distances")
        # scikit-learn's Euclidean distances get their threads from BLAS, and are slower with n_jobs.
        self.options = {"metric": metric, "n_jobs": None if metric == "euclidean" else -1}

    def work(self):
        return self.function(self.X[5000:], self.X[:5000], **self.options)

    def score(self, result):
        return result.mean()


class Argmin(Benchmark):
    params = (LIBRARIES, [20_000, 200_000])
    param_names = ("library", "rows")

    def prepare(self, library, rows):
        self.X = make_table("clustered 60-d", rows + 2000)
        self.function = find(library, "metrics.pairwise_distances_argmin_min")

    def work(self):
        return self.function(self.X[2000:], self.X[:2000])

    def score(self, result):
        return result[1].mean()


class FirstMatrix(FirstRun):
    script = "from {library}.metrics import pairwise_distances; pairwise_distances(X[:500])"
