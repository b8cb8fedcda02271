"""In CI a test may skip only for want of a GPU, the real data or root."""

import subprocess
import sys

from tests.manual import ROOT

TESTS = """
import pytest
from tests import skips

def test_program(): pytest.skip("it needs a program")
def test_data(): pytest.skip(skips.NO_DATA)
@pytest.mark.skipif(True, reason=skips.NO_ROOT)
def test_root(): pass
@pytest.mark.gpu
def test_gpu(): pytest.skip("no device")
"""


def test_other_skips_fail(tmp_path, monkeypatch):
    (tmp_path / "test_each.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["-p", "tests.skips", "--continue-on-collection-errors"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 3 skipped" in done.stdout
    assert "FAILED test_each.py::test_program" in done.stdout
    assert "ERROR test_whole.py" in done.stdout
