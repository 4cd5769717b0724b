"""The `tree_` of a tree that splits a column in float64."""

from typing import Any, NoReturn

_FLOAT32_METHODS = "apply", "compute_partial_dependence", "decision_path", "predict"


class FullPrecisionTree:
    """The `tree_` of a model that reads some columns as float64, because float32 would ruin them.

    It has the attributes of scikit-learn's `Tree`, so `plot_tree` and `export_text` work. But it is no `Tree`, and
    refuses to send rows down: SHAP, exporters and `Tree` itself round every row to float32, and would answer for
    another model. To use those, shift or scale the columns and fit again.

    Attributes
    ----------
    float32_tree : sklearn.tree._tree.Tree
        The same nodes, in the class that rounds its input.
    """

    __module__ = "fastml.tree"  # as pickles name it

    def __init__(self, float32_tree: Any) -> None:
        self.float32_tree = float32_tree

    def __getattr__(self, name: str) -> Any:
        if name in _FLOAT32_METHODS:
            return self._refuse
        if name == "float32_tree" or name.startswith("__"):  # pickle and copy ask before there is any state
            raise AttributeError(name)
        return getattr(self.float32_tree, name)

    def __repr__(self) -> str:
        return "<a tree that splits a column in full precision, which float32 would ruin: shift or scale that column>"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "This tree splits a column in full precision, and tree_ would round it to float32. "
            "Call the estimator's own method, or shift or scale that column and fit again."
        )


def nodes_of(structure: Any) -> Any:
    """Return scikit-learn's `Tree` for any `tree_`, for code that allows for the rounding itself."""
    return structure.float32_tree if type(structure) is FullPrecisionTree else structure
