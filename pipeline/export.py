"""Write a stored model as one ONNX file: python -m pipeline.export STORE --out FILE.onnx"""

import argparse
from collections.abc import Sequence

from pipeline.cli import command, flags
from pipeline.system import console


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser("export", "Write a model and its preprocessing as one ONNX file.")
    add = parser.add_argument
    flags.add_model(add)
    add("--out", required=True, metavar="FILE.onnx")
    add("--last-layer", action="store_true", help="of a replay, export only the best last layer")
    add("--overwrite", action="store_true", help="replace a file that is not an exported model")
    return command.status(_export, parser.parse_args(arguments))


def _export(options: argparse.Namespace) -> None:
    from pipeline.cli import output
    from pipeline.store import models
    from pipeline.system import storage

    stored, out = storage.place(options.store), storage.place(options.out)
    step, record = models.read(stored, options.step)
    output.write_onnx(record, out, options.last_layer, options.overwrite)
    console.show(f"Exported the model of step {step!r}: {out}")


if __name__ == "__main__":
    command.exit_with(main)
