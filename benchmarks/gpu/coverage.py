"""Tell whether the checks so far have launched every kernel of the package."""

from typing import Any

from pipeline.hidden import fused
from pipeline.numerics.kernels import Kernel
from pipeline.settings.kinds import NEURONS
from pipeline.stream.cuda import job_layout, tallies
from pipeline.terms.grids.algebra import device_rows, launches

KERNELS = {name: fused.kernel(name) for name in NEURONS} | job_layout.KERNELS | device_rows.KERNELS
KERNELS |= launches.KERNELS | {"spans": tallies.KERNEL}
_launched: set[Kernel] = set()


def watch() -> None:
    """Note each launch in this process from now on."""
    launch = Kernel.launch

    def noted(kernel: Kernel, *arguments: Any, **options: Any) -> None:
        _launched.add(kernel)
        launch(kernel, *arguments, **options)

    Kernel.launch = noted  # type: ignore[method-assign, assignment]


def idle() -> list[str]:
    return [name for name, kernel in KERNELS.items() if kernel not in _launched]
