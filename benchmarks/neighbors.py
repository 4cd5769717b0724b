from .common import DEVICES, LIBRARIES, DeviceBenchmark, FirstRun, find, make_table


class Search(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, ["3-d", "clustered 60-d", "noise 128-d"], [20_000, 200_000])
    param_names = ("library", "device", "table", "rows")

    def prepare(self, library, table, rows):
        n_queries = rows if table == "3-d" else 4000
        X = make_table(table, rows + n_queries)
        self.X, self.queries = X[:rows], X[rows:]
        self.model = find(library, "neighbors.NearestNeighbors")

    def work(self):
        return self.model(n_neighbors=10, n_jobs=-1).fit(self.X).kneighbors(self.queries)

    def score(self, result):
        return result[0].mean()


class Classify(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, ["euclidean", "manhattan", "cosine"], [10_000, 100_000])
    param_names = ("library", "device", "metric", "rows")

    def prepare(self, library, metric, rows):
        self.X = make_table("clustered 60-d", rows + 2000)
        self.y = self.X[:, 0] > self.X[:, 1]
        self.model = find(library, "neighbors.KNeighborsClassifier")
        self.metric = metric

    def work(self):
        return self.model(metric=self.metric, n_jobs=-1).fit(self.X[2000:], self.y[2000:]).predict(self.X[:2000])

    def score(self, result):
        return (result == self.y[:2000]).mean()


class FirstSearch(FirstRun):
    script = "from {library}.neighbors import NearestNeighbors; NearestNeighbors().fit(X).kneighbors(X)"
