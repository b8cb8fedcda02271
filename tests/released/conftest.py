import tarfile
from pathlib import Path

import pytest

ARCHIVES = Path(__file__).parents[1] / "stored" / "c894cb9"


@pytest.fixture(scope="module")
def released(request, tmp_path_factory):
    """Unpack the archive that the test file names in ARCHIVE, and give its folder."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVES / request.module.ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder
