"""Find out what the workers run on, and check that they have this release of the package."""

from collections import Counter
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pipeline.errors import InputError
from pipeline.numerics import gpu
from pipeline.system import machine
from pipeline.system.files import release

if TYPE_CHECKING:
    from pipeline.cluster.link import Link

_INSTALL = "Install the gpu extra, or gpu-cuda12 for a CUDA 12 driver."


def local_gpus() -> tuple[int, str]:
    """Count the GPUs that this machine can use, and say what to do if there are none."""
    if not (find_spec("cupy") and find_spec("dask_cuda")):
        return 0, f"CuPy or dask-cuda is missing. {_INSTALL}"
    return gpu.count(), (
        "CuPy finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that the extra suits "
        "the driver: gpu for CUDA 13, or gpu-cuda12."
    )


def hardware(link: "Link") -> list[dict[str, Any]]:
    """Describe each worker's machine. Refuse a mix of CPUs and GPUs, or of releases."""
    _check_releases(link)
    machines: list[dict[str, Any]] = []
    while not machines:
        machines = list(link.everywhere(_machine, workers=list(link.threads())).values())
    if len({each["device"] for each in machines}) > 1:
        raise InputError(
            f"The cluster has {in_words(machines)}, and a job runs on one kind. "
            "Stop the others, or give them their own scheduler."
        )
    return machines


def in_words(machines: list[dict[str, Any]]) -> str:
    """Count the workers by kind, as in "2 CPU workers"."""
    kinds = Counter(each.get("gpu", "CPU") for each in machines)
    return " and ".join(f"{n} {kind} worker{'s' * (n != 1)}" for kind, n in kinds.items())


def _check_releases(link: "Link") -> None:
    def installed() -> str:
        """Name the release here. As an inner function, this runs without our package too."""
        try:
            from pipeline.cluster.tasks import RELEASE
        except ImportError as error:
            return f"no usable copy ({error})"
        return RELEASE

    link.threads()
    found = {f"The worker {worker}": told for worker, told in link.everywhere(installed).items()}
    found["The scheduler"] = link.ask(lambda: link.client.run_on_scheduler(installed))
    for who, told in found.items():
        if told != release():
            raise InputError(
                f"{who} has {told} of this package, and the job has {release()}. "
                "Install the same one there, and start it again."
            )


def _machine(dask_worker: Any) -> dict[str, Any]:
    own = machine.description(dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit)
    # Plain workers may see a GPU too, but only dask-cuda gives each its own.
    if not any(type(p).__module__.startswith("dask_cuda") for p in dask_worker.plugins.values()):
        return own
    try:
        return own | gpu.description()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"The worker {dask_worker.address} cannot use its GPU: {error}. {_INSTALL}"
        ) from None
