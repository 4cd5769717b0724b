from sklearn.callback import FitCallback


class StopAfter(FitCallback):
    """Keeps the model as it is after each of the steps with this name."""

    def __init__(self, n_steps, name):
        self.n_steps, self.name, self.models = n_steps, name, []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        if context.task_name == self.name:
            self.models.append(fitted_estimator)
            return len(self.models) == self.n_steps
