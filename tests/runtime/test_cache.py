import shutil
from pathlib import Path

import pytest

import fastml

pytestmark = pytest.mark.on_cpu
COUNT_COMPILES = """
    import numpy as np
    from numba.core.event import install_recorder
    from fastml._cpu.kmeans.measuring import squared_distances_to
    with install_recorder("numba:compile") as recorder:
        distance = squared_distances_to(np.full((1, 2), 3.0), np.zeros((1, 2)), np.zeros(1, np.int32))
    print(distance[0], "compiled" if recorder.buffer else "loaded")
"""


def test_a_damaged_entry_is_compiled_again_and_mended(run_python, tmp_path):
    cache = tmp_path / "cache"
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=cache) == "18.0 compiled"
    (entry,) = (cache / "fastml").iterdir()
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    entry.write_bytes(damaged)
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=cache) == "18.0 compiled"
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=cache) == "18.0 loaded"


def test_with_no_writable_folder_kernels_still_run(run_python, tmp_path):
    (tmp_path / "file").touch()
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path / "file" / "cache") == "18.0 compiled"


def test_a_change_to_a_callee_in_another_file_is_noticed(run_python, tmp_path):
    shutil.copytree(Path(fastml.__file__).parent, tmp_path / "fastml", ignore=shutil.ignore_patterns("__pycache__"))
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path / "cache") == "18.0 compiled"
    norms = tmp_path / "fastml" / "_cpu" / "norms.py"
    norms.write_text(norms.read_text().replace("total = 0.0", "total = 100.0"))
    assert run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path / "cache") == "118.0 compiled"


def test_import_compiles_nothing_and_changes_no_numba_setting(run_python, tmp_path):
    script = """
        import importlib, pathlib, numba
        from numba.core.event import install_recorder
        settings = dict(vars(numba.config))
        with install_recorder("numba:run_pass") as recorder:
            import fastml
            extras = "__main__", "_cuda.", "_dask.", "warmup_gpu", "vision", "_cli.fid", "_cli.tra"
            package = pathlib.Path(fastml.__file__).parent
            for path in package.rglob("*.py"):
                name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
                if not any(extra in name for extra in extras):
                    importlib.import_module(name.removesuffix(".__init__"))
        print(len(recorder.buffer), all(getattr(numba.config, name) == value for name, value in settings.items()))
    """
    assert run_python(script, NUMBA_CACHE_DIR=tmp_path) == "0 True"


INTERRUPTED_IN_LLVM = """
    import os, signal, sys
    from fastml.metrics import roc_auc_score

    def interrupt(frame, event, _):
        if frame.f_code.co_name == os.environ["HOOK"] and frame.f_locals["ll_module"].name == "entry":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(interrupt)
    try:
        roc_auc_score([0, 1, 1], [0.2, 0.1, 0.3])
    except KeyboardInterrupt:
        print(roc_auc_score([0, 1, 1], [0.2, 0.1, 0.3]))
"""


def test_ctrl_c_is_not_lost_while_machine_code_is_made_or_loaded(run_python, tmp_path):
    for hook in "_object_compiled_hook", "_object_getbuffer_hook":
        assert run_python(INTERRUPTED_IN_LLVM, HOOK=hook, NUMBA_CACHE_DIR=tmp_path / "cache") == "0.5"
