import subprocess
import sys

from pipeline.numerics import columnwise

SCRIPT = """
import numba
from numba.core import entrypoints
from pipeline.numerics import columnwise, late

entrypoints.init_all = lambda: print("extended")
late.put_off_compiler()
columnwise.warm_up()
print("ours")
numba.njit(lambda: 1)()
"""


def test_only_a_users_own_loop_imports_the_extensions_of_numba():
    columnwise.warm_up()  # so that it is in the cache
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert printed[:2] == ["ours", "extended"]
