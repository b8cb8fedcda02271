import itertools

import pytest

from pipeline import Data
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from tests import loading


@pytest.fixture
def posed(tmp_path):
    """Ingest a data frame without a cluster, and pose its problem with these settings of `Data`."""
    numbers = itertools.count()

    def posed(frame, **settings):
        frame.to_parquet(file := tmp_path / f"posed{next(numbers)}.parquet", index=False)
        data = Data(file, **settings)
        return Problem.posed(loading.loaded(data, Places(tmp_path / "cache")).table, data)

    return posed
