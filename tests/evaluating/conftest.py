import json

import pytest

from pipeline import Data, StoredModel, Workflow
from tests.running import ran
from tests.steps import plain_fit


@pytest.fixture
def trained(commands):
    """Save a table, run one step on it, and open the model."""

    def trained(frame, step=None, out="m.zarr", **data):
        frame.to_parquet(file := f"{out}.parquet")
        workflow = Workflow(
            Data(file, **data), {"it": step or plain_fit(neurons=20, test_rows=100)}
        )
        trained.figures = ran(workflow, out)["steps"]["it"]
        return StoredModel(out)

    return trained


@pytest.fixture
def evaluate(commands):
    """Save a table, run the command on it, and give what --json prints."""

    def evaluate(frame, *options, stores=("m.zarr",), status=0):
        frame.to_csv("new.csv", index=False)
        found, out, evaluate.messages = commands(
            "evaluate", *stores, "--data", "new.csv", "--json", *options
        )
        assert found == status, evaluate.messages
        return json.loads(out) if out else None

    return evaluate
