"""The image models on Fashion-MNIST, judged on its test images: `python -m benchmarks.scripts.fashion [JOB ...]`.

The data are those of Debian's `dataset-fashion-mnist`. Each job takes under ten minutes on two cores.
"""

import argparse
import gzip
import sys
import time
from pathlib import Path

import numpy as np
from scipy import linalg, ndimage
from sklearn.decomposition import PCA

from fastml.ensemble import RandomForestClassifier
from fastml.vision import ConvAutoencoder, CycleGAN, Pix2Pix, fid, image_statistics
from fastml.vision._extractors import Extractor
from fastml.vision._images import Images

SNEAKER, ANKLE_BOOT = 7, 9
_RUN = {"random_state": 0, "device": "cpu", "verbose": sys.stderr.isatty()}


def _read(folder, part):
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def _flat(images):
    return images.reshape(len(images), -1)


def autoencoder(train, test, options):
    (X, _), (held, _) = train, test
    model, pca = ConvAutoencoder(32, epochs=6, decay_after=3, **_RUN).fit(X), PCA(32).fit(_flat(X))
    ours = np.mean((model.inverse_transform(model.transform(held)) - held) ** 2)
    theirs = np.mean((pca.inverse_transform(pca.transform(_flat(held))) - _flat(held)) ** 2)
    print(f"Squared error: {ours:.5f}, and PCA's {theirs:.5f}")
    return ours < theirs, model.sample_grid(held, 12)


def _edges(images):
    """One bit for each pixel: whether its Sobel gradient is steep."""
    slopes = (ndimage.correlate1d(ndimage.correlate1d(images, [-1, 0, 1], i), [1, 2, 1], 3 - i) for i in (1, 2))
    return np.hypot(*slopes) > 1


def pix2pix(train, test, options):
    (X, _), (held, _) = train, test
    model = Pix2Pix(width=16, epochs=3, decay_after=1, batch_size=32, learning_rate=1e-3, **_RUN).fit(_edges(X), X)
    ours, plain = np.abs(model.transform(_edges(held)) - held).mean(), np.abs(X.mean(axis=0) - held).mean()
    print(f"L1 error: {ours:.4f}, and the mean picture's {plain:.4f}")
    return ours <= plain / 2, model.sample_grid(_edges(held), 12)


def cyclegan(train, test, options):
    kinds, held = ([X[y == kind] for kind in (SNEAKER, ANKLE_BOOT)] for X, y in (train, test))
    weights = {"cycle_weight": 5, "identity_weight": 0.5}
    model = CycleGAN(width=16, epochs=4, decay_after=2, batch_size=8, learning_rate=5e-4, **weights, **_RUN).fit(*kinds)
    forest, holds = RandomForestClassifier(random_state=0).fit(_flat(train[0]), train[1]), True
    made = model.transform(held[0]), model.inverse_transform(held[1])
    real = [image_statistics(images[:500], options.extractor, verbose=False) for images in held]
    for source, (name, label) in enumerate([("Sneakers to ankle boots", ANKLE_BOOT), ("And back", SNEAKER)]):
        share = np.mean(forest.predict(_flat(made[source])) == label)
        before, after = (
            fid(side, real[1 - source], options.extractor, verbose=False) for side in (real[source], made[source][:500])
        )
        print(f"{name}: {share:.1%} classed as the other kind, and FID to it from {before:.1f} to {after:.1f}")
        holds &= share >= 0.8 and after < before
    return holds, model.sample_grid(held[0], 12)


def distortions(train, test, options):
    clean, others, noise = test[0][:400], test[0][400:800], np.random.default_rng(0).normal(size=(400, 28, 28))
    reference, holds = image_statistics(clean, options.extractor, verbose=False), True
    start = fid(reference, others, options.extractor, verbose=False)
    for name, levels, spoil in [
        ("Noise", (0.02, 0.05, 0.1, 0.2), lambda level: others + level * noise),
        ("Blur", (0.5, 1, 1.5, 2), lambda level: ndimage.gaussian_filter(others, (0, level, level))),
    ]:
        scores = [start] + [fid(reference, spoil(each).clip(0, 1), options.extractor, verbose=False) for each in levels]
        print(f"{name} of 0, {', '.join(map(str, levels))}: FID {', '.join(f'{score:.1f}' for score in scores)}")
        holds &= all(np.diff(scores) > 0)
    extractor = Extractor(options.extractor, None, "auto")
    a, b = (np.vstack(list(extractor.features(Images(side), 32))).astype(float) for side in (clean, others))
    first, second = np.cov(a.T), np.cov(b.T)
    textbook = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    print(f"With no distortion: {start:.5f}, and by sqrtm {textbook:.5f}")
    return holds and np.isclose(start, textbook, rtol=1e-4), None


def main():
    jobs = {job.__name__: job for job in (autoencoder, pix2pix, cyclegan, distortions)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scripts.fashion", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(jobs)} (default: all)")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    parser.add_argument("--extractor", default="timm/inception_v3.tv_in1k")
    parser.add_argument("--grids", type=Path, help="a folder to write the samples to")
    options, failed = parser.parse_args(), []
    train, test = _read(options.data, "train"), _read(options.data, "t10k")
    for name in options.jobs or jobs:
        start = time.perf_counter()
        holds, grid = jobs[name](train, test, options)
        print(f"{name}: {'holds' if holds else 'FAILS'}, in {time.perf_counter() - start:.0f} s", flush=True)
        failed += [name] * (not holds)
        if grid and options.grids:
            grid.convert("L").save(options.grids / f"{name}.png", optimize=True)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
