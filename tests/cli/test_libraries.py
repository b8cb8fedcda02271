import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_libraries_load_in_a_process_that_has_imported_xarray():
    program = "import xarray; from pipeline.cli import libraries; libraries.load()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
