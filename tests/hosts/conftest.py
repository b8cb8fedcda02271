import os

import pytest

from benchmarks.hosts.rig import Rig
from tests import skips


@pytest.fixture(scope="module")
def rig():
    if os.geteuid():
        pytest.skip(skips.NO_HOSTS)
    with Rig(seconds=1500) as rig:
        yield rig
