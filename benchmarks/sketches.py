"""Where a structured sketch beats a dense product with the same Ω, on one core.

python -m benchmarks.sketches
"""

import timeit
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.terms.dense.algebra import sketches

_ROWS = 1024


def seconds(work: Callable[[], object]) -> float:
    work()
    return min(timeit.repeat(work, number=1, repeat=5))


def speed_up(kind: str, width: int, columns: int) -> tuple[float, bool]:
    """Dense time over structured time, as the solver runs each; and whether it picks the latter."""
    omega = sketches.draw(kind, width, columns, seed=0)
    assert isinstance(omega, sketches.StructuredOmega)
    # As the fused loop lays a tile out: by columns, with a gap after each.
    tile = np.random.default_rng(0).random((width, _ROWS + 64), np.float32).T[:_ROWS]
    dense, mixing = omega.dense().astype(np.float32), np.eye(columns, dtype=np.float32)
    ratio = seconds(lambda: tile @ dense) / seconds(lambda: omega.apply(tile) @ mixing)
    return ratio, omega.beats_dense


def main() -> None:
    ranks = (50, 100, 200, 400, 800)
    print("Dense time / structured time, float32. * marks where the solver uses the structure.")
    print("| sketch | neurons | " + " | ".join(f"k = {k}" for k in ranks) + " |")
    with threadpool_limits(1):
        for kind in ("srht", "fjlt", "sparse"):
            for width in (1000, 4000, 8000):
                cells = (speed_up(kind, width, columns) for columns in ranks)
                shown = " | ".join(f"{ratio:.2f}{'*' * used}" for ratio, used in cells)
                print(f"| {kind} | {width:,} | {shown} |")


if __name__ == "__main__":
    main()
