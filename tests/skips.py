"""Make a skip a failure, unless it is for want of something that cannot be installed.

conftest.py registers these hooks when FAIL_ON_SKIP is set, as it is in CI.
"""

import pytest

NO_DATA = "PIPELINE_DATA_DIR does not name a folder with the real data sets"
NO_ROOT = "only root can start the one-node Slurm"
NO_HOSTS = "only root can make network namespaces"  # which never excuses a skip in CI


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _judged(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _judged((yield))


def _judged(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in (NO_DATA, NO_ROOT):
            report.outcome = "failed"
            report.longrepr = f"This test may not skip while FAIL_ON_SKIP is set: {reason}"
    return report
