from .common import DEVICES, LIBRARIES, DeviceBenchmark, FirstRun, find, make_table


class KMeans(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, ["3-d", "clustered 60-d"], [20_000, 200_000])
    param_names = ("library", "device", "table", "rows")

    def prepare(self, library, table, rows):
        self.X = make_table(table, rows)
        self.model = find(library, "cluster.KMeans")

    def work(self):
        return self.model(100, max_iter=50, tol=0, random_state=0).fit(self.X)

    def score(self, result):
        return result.inertia_ / len(self.X)


class FirstKMeans(FirstRun):
    script = "from {library}.cluster import KMeans; KMeans(10, random_state=0).fit(X).predict(X)"
