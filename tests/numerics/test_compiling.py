import pytest
from numba import config

import pipeline.stream  # noqa: F401, as Numba loads a function into its module
from pipeline.numerics import compiling
from pipeline.system import files


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Compile a function as a new process would, and count the times that it came from disk."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "_PACKAGE", tmp_path)

    def forget():
        files.digest.cache_clear()
        compiling._build.cache_clear()

    def cache_hits():
        def doubled(x):
            return 2 * x

        forget()
        doubled.__module__ = "pipeline.stream"
        compiled = compiling.jit()(doubled)
        assert compiled(4) == 8
        return len(compiled.stats.cache_hits)

    yield cache_hits
    forget()


@pytest.mark.parametrize("package", ["stream", "hidden"])
def test_a_change_to_a_file_that_may_be_called_compiles_afresh(cache_hits, tmp_path, package):
    assert [cache_hits(), cache_hits()] == [0, 1]
    (tmp_path / package).mkdir()
    (tmp_path / package / "called.py").write_text("RATE = 2")
    assert [cache_hits(), cache_hits()] == [0, 1]


def test_each_processor_has_an_index_of_its_own(cache_hits, tmp_path, monkeypatch):
    cache_hits()
    monkeypatch.setattr(compiling.llvm, "get_host_cpu_name", lambda: "another")
    cache_hits()
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_nowhere_to_write_only_costs_compiling_again(cache_hits, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("not a folder")
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    assert [cache_hits(), cache_hits()] == [0, 0]
