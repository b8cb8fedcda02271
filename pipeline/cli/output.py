"""Check the place where a command is to write a single file."""

from collections.abc import Callable

from pipeline.errors import InputError
from pipeline.store import zarr_tree
from pipeline.system import storage
from pipeline.system.storage import Place

_START = range(200)


def check_free(out: Place, overwrite: bool, kind: str, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse to harm a store, or to replace anything but an earlier file of this `kind`.

    `is_ours` knows such a file by its first bytes.
    """
    zarr_tree.check_outside_stores(out)
    if storage.is_folder(out):
        raise InputError(f"{out} is a folder. Give --out a file.")
    if storage.exists(out) and not (overwrite or is_ours(storage.read(out, _START) or b"")):
        raise InputError(
            f"{out} exists and is not {kind}. Choose another --out, or add --overwrite."
        )
