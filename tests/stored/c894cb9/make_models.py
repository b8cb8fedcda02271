"""Pickle a StoredModel of each step with a model, from the stores beside this file.

python make_models.py   # in the environment of commit c894cb9
"""

import json
import tarfile
import tempfile
from pathlib import Path

import joblib

from pipeline import StoredModel

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(here / "stores.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        records = json.loads(Path(folder, "expected.json").read_text())
        models = {
            name: {step: StoredModel(Path(folder, f"{name}.zarr"), step) for step in then["models"]}
            for name, then in records.items()
            if then.get("models")
        }
    joblib.dump(models, here / "models.joblib.xz")
