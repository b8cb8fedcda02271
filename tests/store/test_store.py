"""Stores of every format version open, and no store or catalog can run code."""

import json
import pickle
import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr

from pipeline import Data, InputError, Replay, StoredModel
from pipeline.data.sources import synthetic
from pipeline.store import packing, schema, zarr_tree
from pipeline.system import storage
from pipeline.system.redaction import shown


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(params=range(1, schema.VERSION + 1))
def example(request, tmp_path):
    archive = Path(__file__).parents[1] / "stored" / f"version-{request.param}.zip"
    shutil.unpack_archive(archive, tmp_path / "example.zarr")
    return tmp_path / "example.zarr"


@pytest.fixture
def trap(tmp_path):
    yield pickle.dumps(Trap(tmp_path / "sprung"))
    assert not (tmp_path / "sprung").exists()


def pickled_array(folder, content):
    """Zarr 2, which reading would unpickle."""
    array = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "<f8", "order": "C"}
    array |= {"fill_value": None, "filters": None, "compressor": numcodecs.Pickle().get_config()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".zarray").write_text(json.dumps(array))
    (folder / ".zattrs").write_text('{"_ARRAY_DIMENSIONS": ["x"]}')
    (folder / "0").write_bytes(content)
    return array


@pytest.mark.slow
def test_the_example_opens_predicts_reports_and_goes_on(example, commands, run):
    tree = xr.open_datatree(example, engine="zarr").load()
    assert set(zarr_tree.read(example, "--out").children) == {"fit", "replay", "sweep"}
    assert tree["sweep/accuracy"].sizes == {"neurons": 2, "repetition": 1}
    rows = next(synthetic.blocks("sea", 400))[300:]
    right = StoredModel(example, "fit").predict(rows[:, :3]) == rows[:, 3]
    assert right.mean() == float(tree["fit/accuracy"]) > 0.7
    assert commands("report", example, "--out", "report.html")[0] == 0

    longer = Data("sea", rows=600)
    continued = run(longer, replay=Replay(neurons=8, start_from=example))["replay"]
    assert int(continued["new_rows"]) == 200
    whole = run(longer, replay=Replay(neurons=8))["replay"]
    assert float(continued["accuracy"]) == pytest.approx(float(whole["accuracy"]), abs=0.01)


def test_a_newer_version_is_refused(example, commands):
    root = json.loads((example / "zarr.json").read_text())
    root["attributes"]["format_version"] = schema.VERSION + 1
    (example / "zarr.json").write_text(json.dumps(root))
    for arguments in (
        ("run", "fit", "--data", "sea", "--out", example),
        ("run", "replay", "--data", "sea", "--set", f"start_from={example}"),
        ("predict", example, "--data", "sea", "--out", "p.csv"),
        ("report", example, "--out", "report.html"),
    ):
        status, _, err = commands(*arguments)
        assert (status, "from a newer release" in err) == (2, True)


def test_a_pickle_in_a_store_is_never_loaded(example, trap):
    beta = min((example / "fit").rglob("beta"))
    (beta / "zarr.json").write_text(json.dumps(pickled_array(beta, trap)))
    with pytest.raises(InputError, match="damaged"):
        StoredModel(example)


@pytest.mark.parametrize("inside", ["", "column"])
def test_a_pickle_in_zarr_data_is_never_loaded(commands, trap, inside):
    pickled_array(Path("t.zarr", inside), trap)
    if inside:
        Path("t.zarr/.zgroup").write_text('{"zarr_format": 2}')
    status, _, err = commands("run", "fit", "--data", "t.zarr")
    assert (status, "could run code" in err) == (2, True)


def test_saved_progress_builds_only_our_own_dataclasses(tmp_path):
    for tag in "os:system", "pipeline.store.packing:Table.read", "pipeline.system.lease:Lease":
        tree = np.frombuffer(json.dumps([tag, []]).encode(), "u1")
        np.savez(tmp_path / "part.npz", tree=tree)
        with pytest.raises(packing.Unpackable):
            packing.unpacked((tmp_path / "part.npz").read_bytes())


@pytest.mark.parametrize("flag", ["--catalog", "--cluster"])
def test_yaml_runs_no_code(commands, flag):
    Path("mine.yaml").write_text("x: !!python/object/apply:os.mkdir [sprung]")
    status, _, err = commands("run", "fit", "--data", "sea", flag, "mine.yaml")
    assert (status, "Cannot read" in err, Path("sprung").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("s3://key:se/cr+et@bucket/t.csv", "s3://bucket/t.csv"),
        ("https://token@host/t.csv?signature=abc", "https://host/t.csv"),
        ("zip://t.csv::ftp://me:p@ss@host/a.zip", "zip://t.csv::ftp://host/a.zip"),
        ("http://host:8080/me@home.csv", "http://host:8080/me@home.csv"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
    ],
)
def test_an_address_is_shown_without_its_credentials(address, public):
    assert shown(f"Cannot open {address} now") == f"Cannot open {public} now"


@pytest.mark.parametrize("secret", ["se/cr+et", "p@ss"])
def test_an_s3_address_gives_up_its_whole_secret(secret):
    url, options = storage.address(f"s3://key:{secret}@bucket/me@home.csv")
    assert (url, options["key"], options["secret"]) == ("s3://bucket/me@home.csv", "key", secret)
