import functools
import tarfile

import pytest

from tests.released.surface import STORED


@pytest.fixture(scope="module")
def unpacked(request, tmp_path_factory):
    """Unpack a release's archive, which the test file names in ARCHIVE, and give its folder."""

    @functools.cache
    def unpacked(release):
        folder = tmp_path_factory.mktemp(release)
        with tarfile.open(STORED / release / request.module.ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        return folder

    return unpacked


@pytest.fixture
def released(unpacked, release):
    return unpacked(release)
