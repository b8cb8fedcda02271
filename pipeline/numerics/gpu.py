"""A process asks these things of its GPU, apart from arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.numerics.arrays import library

_TF32_MATH = 3  # CUBLAS_TF32_TENSOR_OP_MATH, for which CuPy has no name


def count() -> int:
    """Count the visible GPUs, without a CUDA context that would take the workers' memory."""
    try:
        return int(library(True).cuda.runtime.getDeviceCount())
    except RuntimeError:  # no driver, or no device
        return 0


def description() -> dict[str, Any]:
    cupy = library(True)
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    cupy.cuda.device.get_cublas_handle()  # so that a missing library is found before any step
    return {
        "device": "cuda",
        "gpu": card["name"].decode(),
        "gpu_memory": total_bytes(),
        "cuda": cupy.cuda.runtime.runtimeGetVersion(),
        "cupy": cupy.__version__,
    }


def total_bytes() -> int:
    return int(library(True).cuda.runtime.memGetInfo()[1])


def free_bytes() -> int:
    """Count the GPU's free bytes, including those that CuPy's pool holds for reuse."""
    cupy = library(True)
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


def shared_bytes() -> int:
    """Give the most shared memory that a thread block may ask for."""
    return int(library(True).cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


def wait() -> None:
    """Wait for the kernels, which run after their launch returns, before reading a clock."""
    library(True).cuda.Device().synchronize()


def empty_pool() -> None:
    library(True).get_default_memory_pool().free_all_blocks()


@contextmanager
def tf32() -> Iterator[None]:
    """Let this thread's float32 matrix products round their factors to 11 bits."""
    cuda = library(True).cuda
    handle = cuda.device.get_cublas_handle()
    before = cuda.cublas.getMathMode(handle)
    cuda.cublas.setMathMode(handle, _TF32_MATH)
    try:
        yield
    finally:
        cuda.cublas.setMathMode(handle, before)
