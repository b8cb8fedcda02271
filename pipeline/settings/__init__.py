"""A workflow returns these settings, which describe a data set and named steps.

docs/reference/settings.md explains every setting. Invalid ones fail here, before any work starts.
"""

from pipeline.settings.defaults import is_given
from pipeline.settings.reading import Reading
from pipeline.settings.replay import Replay
from pipeline.settings.steps import Fit, Step
from pipeline.settings.sweep import Sweep
from pipeline.settings.workflow import Data, Workflow, described

SAVE_SECONDS = 5.0  # between two saves of a pass, unless --save-every says otherwise

__all__ = [
    "Data",
    "Fit",
    "Reading",
    "Replay",
    "Step",
    "Sweep",
    "Workflow",
    "described",
    "is_given",
]
