import sys
from contextlib import ExitStack

import pytest

from pipeline.cluster import hardware
from pipeline.cluster.launch import Cluster
from tests.gpu import card


@pytest.fixture(scope="session")
def simulated():
    """Two workers that import the stand-ins. The runner, like a real one, has no GPU to use."""
    card.skip_without_compiler()
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(card.STAND_INS)
            for name in _libraries():
                patch.delitem(sys.modules, name)
            client = stack.enter_context(Cluster("cuda", dashboard="0").connected())
            for name in _libraries():
                del sys.modules[name]
        yield client


@pytest.fixture(scope="session")
def cuda():
    count, obstacle = hardware.local_gpus()
    if not count:
        pytest.skip(obstacle)
    with Cluster("cuda", dashboard="0").connected() as client:
        yield client


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpus(request):
    return request.getfixturevalue(request.param)


def _libraries():
    return [name for name in sys.modules if name.partition(".")[0] in ("cupy", "dask_cuda")]
