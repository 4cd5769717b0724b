import io
import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from fastml._cli import main
from fastml.vision import fid, load
from tests.test_docs import ROOT, examples_in


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, folder_of, squares):
    folder_of("a", images := squares(5)), folder_of("b", 255 - images, ".bmp"), monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), "".join(capsys.readouterr()))


@pytest.mark.parametrize("job", ["autoencoder a", "pix2pix a b", "cyclegan a b"])
def test_train_then_translate(job, run, tmp_path):
    assert run(f"train {job} --model m --width 2 --epochs 1 --image-size 12")[0] == 0
    assert run(f"train {job} --model m --width 2 --epochs 2 --image-size 12")[0] == 0
    assert Image.open("m.samples.png").size == (60, 24)
    assert run("translate m a out --quiet") == (0, "Wrote 5 images to out\n")
    made = (model := load("m")).transform("a")
    expected = model.inverse_transform(made) if job.startswith("auto") else made
    assert_allclose(np.asarray(Image.open("out/03.png")) / 255, expected[3], atol=0.003)
    assert "00.png exists" in run("translate m b out")[1]
    assert "outside" in run("translate m a a/out")[1]
    assert run("translate m b out --overwrite --inverse")[0] == (not job.startswith("cycle"))
    if job.startswith("cycle"):
        assert_allclose(np.asarray(Image.open("out/03.png")) / 255, model.inverse_transform("b")[3], atol=0.003)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_new_files_follow_the_umask_and_old_ones_keep_their_modes(run, tmp_path):
    paths = [tmp_path / name for name in ("m", "m.samples.png", "out/00.png")]
    for epochs, mode in (1, (tmp_path / "a/00.png").stat().st_mode), (2, 0o100640):
        assert run(f"train autoencoder a --model m --width 2 --epochs {epochs}")[0] == 0
        assert run("translate m a out --overwrite")[0] == 0
        for path in paths:
            assert path.stat().st_mode == mode
            path.chmod(0o640)


def test_a_name_outside_the_code_page_is_escaped(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert run("train autoencoder a --model 猫 --width 2 --epochs 1")[0] == run("translate 猫 a 犬")[0] == 0
    assert rb"Wrote 5 images to \u72ac" in stream.buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("x.npz", b"PK\3\4", "cut short"), ("x", b"", "it is empty"), ("x.npy", b"", "not a whole .npy array")],
)
def test_fid_names_a_bad_file_and_the_cause(name, content, cause, run, tmp_path):
    (tmp_path / name).write_bytes(content)
    status, output = run(f"fid {name} a")
    assert (status, output.startswith(f"error: {name} "), cause in output) == (1, True, True), output


def test_a_model_among_its_own_images_resumes(run):
    assert [run(f"train autoencoder a --model a/m --width 2 --epochs {n}")[0] for n in (1, 2)] == [0, 0]


def test_a_file_cut_short_is_found_before_any_work(run, tmp_path):
    run("train autoencoder a --model m --width 2 --epochs 1")
    (tmp_path / "b/04.bmp").write_bytes((tmp_path / "b/04.bmp").read_bytes()[:-99])
    for line in "translate m b out", "fid a b --extractor unknown":
        assert "04.bmp cannot be read" in run(line)[1]
    assert not (tmp_path / "out").exists()


def test_fid(run, tiny_extractor, tmp_path):
    options, expected = (
        "--extractor test_resnet --weights weights.pth --quiet",
        fid("a", "b", verbose=False, **tiny_extractor),
    )
    assert run(f"fid a b --save-stats a.npz {options}") == (0, f"{expected:.4f}\n")
    assert run(f"fid --save-stats b.npz b {options}") == (0, "")
    assert run("fid a.npz b.npz") == (0, f"{expected:.4f}\n")
    assert "does not hold feature statistics" in run(f"fid a --save-stats weights.pth {options}")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fid a", "Give two sides"),
        ("fid a c.npz", "No such file"),
        ("fid a c", "no folder c"),
        ("fid a b --save-stats c/d", "Cannot write"),
        ("train pix2pix a --model m", "takes 2 folder"),
        ("train pix2pix a b --model m --code-size 3", "--code-size is not an option"),
        ("train pix2pix a b --model a/00.png", "not a model"),
        ("translate m a out", "No such file"),
    ],
)
def test_mistakes_get_one_line(line, message, run):
    status, output = run(line)
    assert (status, output.count("\n"), message in output) == (1, 1, True), output


@pytest.mark.parametrize("code", examples_in(ROOT / "docs/vision.md"))
def test_the_manuals_examples(code, run_python):
    assert run_python(code) == code.rpartition("  # ")[2].strip()
