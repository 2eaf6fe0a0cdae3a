"""Sketch files of each format open whole, and give the distances that they gave."""

from pathlib import Path

import numpy as np
import pytest

import teledist as td

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", ["mean", "max", "standardized"])
def test_a_file_of_release_one(name, resaved, tmp_path):
    sketch = td.load(DATA / "release-0.1" / f"sketch-{name}.npz")
    if resaved:
        sketch.save(tmp_path / "again")
        sketch = td.load(tmp_path / "again")
    with np.load(DATA / "release-0.1" / "expected.npz") as release:
        X, expected = release["X"], release[f"sketch-{name}"]
        assert np.array_equal(sketch.pdist(X), expected)
        np.testing.assert_allclose(sketch.transform(X[:2]), release[f"features-{name}"], atol=1e-6)
        fingerprint = str(release[f"fingerprint-{name}"])
        stored = td.SketchCounts(release[f"counts-{name}"], np.full(5, 160), fingerprint)
    assert np.array_equal(sketch.pdist(stored), expected)
    assert np.array_equal(sketch.encode(X).values, stored.values)


def test_a_file_of_format_two():
    with np.load(DATA / "release-0.1" / "expected.npz") as release:
        distances = td.load(DATA / "sketch-v2.npz").pdist(release["X"][:3])
    np.testing.assert_allclose(distances, [0.03191, 0.05204, 0.04996], atol=1e-4)
