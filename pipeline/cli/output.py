"""Write a report or an exported model, and check the place of any such single file."""

from collections.abc import Callable
from importlib.util import find_spec

import xarray as xr

from pipeline.errors import InputError
from pipeline.store import zarr_tree
from pipeline.store.models import ModelRecord
from pipeline.system import storage
from pipeline.system.storage import Place

_START = range(200)


def write_report(tree: xr.DataTree, out: Place, overwrite: bool) -> None:
    from pipeline.reporting import page  # Matplotlib takes a second to import

    check_free(out, overwrite, "a report", page.is_report)
    storage.write(out, page.html(tree).encode())


def write_onnx(record: ModelRecord, out: Place, last_layer: bool, overwrite: bool) -> None:
    if not find_spec("onnx"):
        raise InputError("Exporting needs the onnx package. Install random-feature-pipeline[onnx].")
    from pipeline.exporting import document

    check_free(out, overwrite, "an exported model", document.is_ours)
    storage.write(out, document.exported(record, last_layer).SerializeToString())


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
