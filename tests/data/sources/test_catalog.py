import gzip
import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline import Data, InputError
from pipeline.data.problem import Problem
from pipeline.data.sources import catalog, source, synthetic
from pipeline.data.sources.places import Places
from pipeline.system import console
from tests import loading

CONTENT = gzip.compress(b"0,1.5\n1,2.5\n0,3.5\n", mtime=0)
FILES = [n for n, e in catalog.entries().items() if e.file and n not in ("susy", "higgs")]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server, and a catalog whose only entry points at it."""
    (tmp_path / "www").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/toy.csv.gz"
        entry = replace(catalog.entries()["susy"], name="toy", file="toy.csv.gz", url=url)
        entry = replace(entry, rows=3, inputs=1, columns=["y", "x"])
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def load(sha256=None, **places):
            monkeypatch.setattr(
                catalog, "entries", lambda _: {"toy": replace(entry, sha256=sha256)}
            )
            return loading.loaded(Data("toy"), Places(tmp_path / "cache", **places))

        yield SimpleNamespace(file=tmp_path / "www/toy.csv.gz", load=load)
        server.shutdown()


def test_a_download_shows_progress_and_is_kept(site, capsys):
    site.file.write_bytes(CONTENT)
    with console.verbosity(True):
        loaded = site.load(hashlib.sha256(CONTENT).hexdigest())
    assert loaded.table.read(range(3)).tolist() == [[0, 1.5], [1, 2.5], [0, 3.5]]
    assert f"download toy.csv.gz: {len(CONTENT)} bytes" in capsys.readouterr().err
    site.file.unlink()
    assert site.load(offline=True).table == loaded.table


@pytest.mark.parametrize(
    ("served", "sha256", "cause"),
    [
        (None, None, "404"),
        (CONTENT, "0" * 64, "SHA-256"),
        (CONTENT[:-12], None, "Cannot read toy.csv.gz"),
        (gzip.compress(b"0,1.5\n1,2.5\n", mtime=0), None, "has 2 rows"),
    ],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(
    site, tmp_path, served, sha256, cause
):
    if served:
        site.file.write_bytes(served)
    with pytest.raises(InputError, match=cause) as raised:
        site.load(sha256)
    assert str(tmp_path / "cache/downloads/toy.csv.gz") in str(raised.value)
    assert "--data susy-synthetic" in str(raised.value)
    assert not list(tmp_path.glob("cache/*/*"))


def test_offline_forbids_a_download_and_the_data_folder_comes_first(site, tmp_path):
    site.file.write_bytes(CONTENT)
    with pytest.raises(InputError, match="--offline forbids"):
        site.load(offline=True)
    (tmp_path / "toy.csv.gz").write_bytes(gzip.compress(b"1,7\n0,8\n1,9\n", mtime=0))
    assert site.load(data=tmp_path).table.read(range(1)).tolist() == [[1, 7]]


def test_the_synthetic_set_has_the_shape_of_susy_and_grows_by_appending():
    large = np.concatenate(list(synthetic.blocks("susy-synthetic", 50_000)))
    assert large.shape == (50_000, 19)
    assert np.isfinite(large).all()
    assert large[:, 0].mean() == pytest.approx(0.46, abs=0.01)
    small = np.concatenate(list(synthetic.blocks("susy-synthetic", 20_001)))
    np.testing.assert_array_equal(small, large[:20_001])


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_real_files_have_the_shape_and_task_of_the_catalog(name, real_data, tmp_path):
    found = source.Source.of(Data(name), Places(tmp_path, real_data, True))
    entry = catalog.entries()[name]
    problem = Problem.posed(found.loaded().table, found.with_defaults(Data(name)))
    assert (problem.rows, len(problem.inputs())) == (entry.rows, entry.inputs)
    assert problem.outputs == {"covertype": 7, "electricity": 2, "susy-sample": 2}.get(name, 1)
    if entry.sha256 and name != "covertype":  # mirrors compress that one anew
        assert found.fingerprint == f"sha256:{entry.sha256}"
