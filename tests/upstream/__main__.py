"""`python -m tests.upstream [PYTEST OPTIONS]`, from the root of a clone."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
import sklearn

# Each package's files that test a class or a function that fastml replaces.
FILES = {
    "cluster": "k_means",
    "ensemble": "bagging base common forest stacking voting weight_boosting",
    "linear_model": "common logistic sag",
    "metrics": "classification common pairwise ranking",
    "neighbors": "graph neighbors neighbors_pipeline",
    "svm": "sparse svm",
    "tree": "export monotonic_tree split tree",
}

root = Path(sklearn.__file__).parent
paths = [
    str(root / package / "tests" / f"test_{name}.py") for package, names in FILES.items() for name in names.split()
]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "pytest.ini").touch()  # so that none of this project's options apply
    options = [
        "-c",
        f"{folder}/pytest.ini",
        "--rootdir",
        str(root),
        "-p",
        "no:cacheprovider",
        "--import-mode=importlib",
    ]
    sys.exit(pytest.main([*options, "-p", "tests.upstream.plugin", "-q", "--numprocesses=auto", *paths, *sys.argv[1:]]))
