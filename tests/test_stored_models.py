"""The committed model files load, and give the outputs that they gave when they were written."""

import json
import re

import numpy as np
import pytest
from stored_models import (
    ALIGNED,
    DATA,
    FILES,
    FRAMES,
    MODELS,
    NEWEST,
    QUERIES,
    X,
    compute_outputs,
    make_frame,
    make_noise,
)

import teledist as td
from teledist._serialization import model_file
from teledist._serialization.schema import CUSTOM_ATTRIBUTES, RECORDS, get_stored_name

RELEASE = DATA / "release-0.2"
# Monitors before format 8 are converted to another model, whose alarms are not the same.
MIGRATED_MONITORS = [
    x
    for x in FILES
    if "Monitor" in x.stem and not re.fullmatch(r"models-v([89]|\d\d)", x.parent.name)
]


def read_tree(path, object_hook=None):
    with np.load(path) as archive:
        return json.loads(archive["tree"].tobytes(), object_hook=object_hook)


def read_keys(path):
    """Each pair of a record type and one of its keys in a file, with "" for the type itself."""
    keys = set()

    def collect_keys(node):
        keys.update((x, key) for x in node.keys() & RECORDS.keys() for key in ["", *node[x]])
        return node

    read_tree(path, collect_keys)
    return keys


def write_with_tree(source, tree, path):
    """Copy the file `source` with another tree, and a digest that matches."""
    with np.load(source) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))
    arrays["tree"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    header["digest"] = model_file._compute_digest(list(arrays.values()))
    np.savez(path, header=json.dumps(header), **arrays)


@pytest.mark.parametrize("resave", [False, True])
@pytest.mark.parametrize(
    "path",
    [x for x in FILES if x not in MIGRATED_MONITORS],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_stored_model_reproduces_its_outputs(path, resave, tmp_path):
    model = td.load(path)
    if resave:
        model.save(tmp_path / "model")
        model = td.load(tmp_path / "model")
    actual = compute_outputs(model, path.stem)
    with np.load(path.with_stem("expected")) as stored:
        expected = {x.split(".")[1]: stored[x] for x in stored if x.startswith(f"{path.stem}.")}
    assert expected
    for method, values in expected.items():
        if values.dtype.kind == "f":  # Rounding depends on the CPU.
            np.testing.assert_allclose(actual[method], values, atol=1e-4, err_msg=method)
        else:
            np.testing.assert_array_equal(actual[method], values, err_msg=method)


@pytest.mark.parametrize("version", [3, 4])
def test_aligned_sketch_reproduces_its_stored_counts(version, tmp_path):
    td.load(DATA / f"models-v{version}" / "AlignedSketch.npz").save(tmp_path / "resaved")
    model = td.load(tmp_path / "resaved")._model
    counts = model.sketch.encode(model.options.collections(X=ALIGNED)[0], model.options)
    assert np.array_equal(counts.values, model.references.values)


def test_stored_sketch_accepts_its_stored_counts():
    sketch, counts = (td.load(RELEASE / f"{x}.npz") for x in ("TelescopeSketch", "SketchCounts"))
    np.testing.assert_allclose(sketch.pdist(counts), sketch.pdist(QUERIES), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_schema_declares_every_attribute(name, tmp_path):
    compute_outputs(model := MODELS[name](), name)
    model.save(tmp_path / "model")
    keys = read_keys(tmp_path / "model")
    assert not {x for x, key in keys if key == CUSTOM_ATTRIBUTES}, "declare it in schema.py"
    assert keys == read_keys(NEWEST[name]), "the format changed: see stored_models.py"


def test_fixtures_cover_every_savable_type():
    public = {name: getattr(td, name) for name in td.__all__}
    savable = {
        name
        for name, x in public.items()
        if isinstance(x, type) and issubclass(x, model_file.Savable)
    }
    assert {name for name in public if name.startswith("Telescope")} < savable <= MODELS.keys()
    assert all(get_stored_name(x.record_class) == name for name, x in RECORDS.items())
    assert {x for name in MODELS for x, _ in read_keys(NEWEST[name])} == RECORDS.keys()


@pytest.mark.parametrize(
    ("removed", "added", "message"),
    [
        ("alpha", {}, "lacks the keys ['alpha']"),
        ("offset", {}, "lacks the keys ['offset']"),
        (None, {"offset_": 0}, "has the unknown keys ['offset_']"),
    ],
)
def test_load_validates_keys(removed, added, message, tmp_path):
    tree = read_tree(source := NEWEST["TelescopeNovelty"])
    tree["TelescopeNovelty"].pop(removed, None)
    tree["TelescopeNovelty"] |= added
    write_with_tree(source, tree, tmp_path / "model.npz")
    with pytest.raises(ValueError, match=f"damaged.*TelescopeNovelty {re.escape(message)}"):
        td.load(tmp_path / "model.npz")


def test_custom_attributes_survive_migration_and_saving(tmp_path):
    tree = read_tree(source := RELEASE / "TelescopeSketch.npz")
    tree["TelescopeSketch"] |= {"note": "pump 7", "fitted_sketch": 1}
    write_with_tree(source, tree, tmp_path / "model.npz")
    td.load(tmp_path / "model.npz").save(tmp_path / "resaved")
    model = td.load(tmp_path / "resaved")
    assert (model.note, model.fitted_sketch) == ("pump 7", 1)
    assert np.array_equal(model.pdist(X), td.load(source).pdist(X))


@pytest.mark.parametrize(
    ("name", "record_name", "key", "value"),
    [
        ("GroupedNovelty", "MomentFeatures", "sign_correlation_prior", 0.5),
        ("GroupedNovelty", "MomentFeatures", "single_step_priors", [0.1, 0.1, 0.8]),
        ("GroupedNovelty", "MomentFeatures", "multi_step_priors", [0.1, 0.1, 0.8]),
        ("GroupedNovelty", "NoveltyReference", "neighbor_count", 1),
        ("GroupedNovelty", "NoveltyReference", "max_deviation_weight", 1.0),
        ("GroupedNovelty", "NoveltyReference", "variance_floor", 1.0),
        ("ChannelClassifier", "Calibration", "inlier_ratio", 0.1),
        ("ChannelClassifier", "Calibration", "length_exponent", 2.0),
        ("UnevenKNNRegressor", "LengthBias", "min_retained_fraction", 1.0),
    ],
)
def test_outputs_depend_on_stored_constants(name, record_name, key, value, tmp_path):
    def replace_value(node):
        if record_name in node:
            node[record_name][key] = value
        return node

    write_with_tree(NEWEST[name], read_tree(NEWEST[name], replace_value), tmp_path / "model.npz")
    original, edited = (
        compute_outputs(td.load(path), name) for path in (NEWEST[name], tmp_path / "model.npz")
    )
    with pytest.raises(AssertionError):
        np.testing.assert_equal(edited, original)


def test_migrated_novelty_reports_findings_without_reference_values():
    row = td.load(RELEASE / "GroupedNovelty.npz").findings(FRAMES[0] - [50, 0])[0]
    assert row.measure == "mean" and row.effect < 0 and np.isnan(row.reference_value)
    assert row.value == pytest.approx(-50, abs=1)


@pytest.mark.parametrize("path", MIGRATED_MONITORS, ids=lambda x: f"{x.parent.name}-{x.stem}")
def test_migrated_monitor_keeps_its_steps_and_goes_on_alarming(path, tmp_path):
    td.load(path).save(tmp_path / "resaved")
    monitor, fields = td.load(tmp_path / "resaved"), read_tree(path)["Monitor"]
    assert monitor.steps == fields.get("step_count", fields.get("steps"))
    has_channels = path.stem == "ChannelMonitor"
    healthy = make_frame(1000, 2000) if has_channels else make_noise(1000, 2000)
    assert monitor.update(healthy[:500]) == []
    assert len(monitor.update(healthy[500:] + 2)) == 1 + has_channels
