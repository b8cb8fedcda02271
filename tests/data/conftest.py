import pytest

from pipeline import Data
from pipeline.data.problem import Problem
from pipeline.data.sources import source
from tests import loading


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", **data):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        data = Data(str(tmp_path / name), **data)
        return Problem.posed(loading.loaded(data, source.Places(tmp_path / "cache")).table, data)

    return load
