"""Check and time the GPU path on one card, with synthetic rows. The status is 1 unless all pass.

python -m benchmarks.gpu [CHECK ...] [--out FOLDER] [--seconds N] [--rows N] [--small] [--no-tests]

Each `same-` check compares the card's figures with a CPU's, in float64, and `kernels` sees that
they have launched every kernel. `susy` then times workflows/susy.py, and `xgboost` its peer. Each
`time-` check times a step's passes, `syrk` two forms of the Gram product, and `tests` runs the
tests marked gpu. After an error, a crash or a hang, the next check goes on.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.gpu import agreement, boosting, card, speed, supervisor
from benchmarks.gpu.rig import FULL, SMALL, Check
from pipeline.cluster.hardware import local_gpus


def checks() -> dict[str, Check]:
    """List the checks, the most valuable first: the kernels, the workflow, and its goals."""
    same = {f"same-{name}": partial(agreement.of_step, name) for name in agreement.STEPS}
    timed = {f"time-{name}": partial(speed.of_step, name) for name in speed.steps(FULL)}
    every: dict[str, Check] = {"card": card.described, "kernels": agreement.of_kernels, **same}
    every |= {"susy": speed.of_workflow, "xgboost": boosting.of_xgboost}
    every |= {"same-evaluation": agreement.of_evaluation, "syrk": card.syrk_against_gemm}
    every |= {**timed, "time-evaluation": speed.of_evaluation, "tests": card.tests}
    parts = "exact", "compressive", "neurons", "grids", "poster", "bank"
    first = ["card", *(f"same-{name}" for name in parts), "kernels", "susy", "xgboost"]
    first += [f"time-{name}" for name in speed.GOAL_SECONDS]
    return {name: every[name] for name in first} | every


def main() -> int:
    parser, chosen = argparse.ArgumentParser(description=__doc__), checks()
    add = parser.add_argument
    add("names", nargs="*", metavar="CHECK", help=f"only some of: {', '.join(chosen)}")
    add("--out", type=Path, default=Path("results/gpu"), help="for table.md, results and a log")
    add("--seconds", type=float, default=450, help="stop after so long")
    add("--rows", type=int, help=f"in place of {FULL.rows:,}. No goal is then judged")
    add("--small", action="store_true", help="tiny tables and layers, to try the script itself")
    add("--no-tests", action="store_true", help="leave out the tests marked gpu")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in chosen]:
        parser.error(f"There is no check {unknown[0]!r}. Choose from {', '.join(chosen)}.")
    count, obstacle = local_gpus()
    if not count:
        parser.error(obstacle)
    if options.no_tests and "tests" not in options.names:
        del chosen["tests"]
    chosen = {name: chosen[name] for name in options.names or chosen}
    size = SMALL if options.small else FULL
    size = replace(size, rows=options.rows or size.rows)
    return 0 if supervisor.run(chosen, size, options.out, options.seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
