"""The fork server swallows an error in what it preloads, so only this test would show one."""

import subprocess
import sys

import pytest

CHECK = """
import gc, sys
import pipeline.cluster.preload
print(gc.isenabled(), gc.get_freeze_count() > 0, "pipeline.terms.grids.learner" in sys.modules)
"""


@pytest.mark.slow
def test_the_preload_loads_the_learners_and_leaves_the_collector_on():
    printed = subprocess.check_output([sys.executable, "-c", CHECK], text=True)
    assert printed.split() == ["True", "True", "True"]
