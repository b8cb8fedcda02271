"""Write the example store of the current format version, from workflow.py beside this file.

python tests/stored/make_example.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pipeline.store import schema

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        run = [sys.executable, "-m", "pipeline.run", here / "workflow.py", "--out", "example.zarr"]
        options = ["--offline", "--cache-dir", "cache", "--workers", "1"]
        subprocess.run([*run, *options], cwd=folder, check=True)
        archive = str(here / f"version-{schema.VERSION}")
        shutil.make_archive(archive, "zip", Path(folder, "example.zarr"))
