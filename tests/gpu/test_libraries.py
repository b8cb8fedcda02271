"""What the real libraries can tell without a GPU."""

import functools
import inspect
import operator
import re
import runpy
from dataclasses import replace
from importlib.resources import files

import pytest

from benchmarks.gpu.coverage import KERNELS
from pipeline.hidden import fused
from pipeline.numerics import gpu, kernels
from pipeline.stream.cuda import job_layout
from tests.gpu import card


def real(name):
    return pytest.importorskip(name, reason="install the group gpu-checks, or the gpu extra")


@functools.cache  # several kernels have one source
def cubin(source, architecture):
    core = real("cuda.core")
    assert kernels.OPTIONS == ("--std=c++17",)
    options = core.ProgramOptions(arch=architecture, std="c++17")
    return core.Program(source, "c++", options).compile("cubin").code


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_nvrtc_compiles_every_kernel(kernel, precision, architecture):
    assert f".text.{kernel.name}\0".encode() in cubin(kernel.source(precision), architecture)


@pytest.mark.slow
def test_the_posters_update_loads_a_batch_and_then_stores_it_in_shared_memory():
    nvrtc, source = real("cuda.bindings.nvrtc"), job_layout.KERNELS["poster"].source("float32")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"poster.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2, [b"--std=c++17", b"-arch=compute_90"])
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    accesses = " ".join(re.findall(r"\b(?:ld|st)\.\S+", ptx.decode()))
    assert re.search(r"(ld\.(shared|global)\S*\.[fb]32 ){24}(st\.shared\.[fb]32 ){16}", accesses)


def test_nvrtc_refuses_a_broken_kernel():
    real("cuda.core")
    with pytest.raises(Exception, match='"PATCH_ROWS" is undefined'):
        cubin(replace(fused.kernel("relu"), constants={}).source("float32"), "sm_90")


def test_every_source_file_is_in_a_kernel():
    shipped = {path.name for path in files(kernels).iterdir() if path.name.endswith(".cu")}
    assert shipped == {f"{part}.cu" for kernel in KERNELS.values() for part in kernel.parts}


def test_cupy_has_all_that_the_stand_in_offers():
    cupy, offered = real("cupy"), runpy.run_path(card.STAND_INS / "cupy/offered.py")
    methods = {f"ndarray.{name}": keywords for name, keywords in offered["METHODS"].items()}
    for name, keywords in (offered["FUNCTIONS"] | methods).items():
        function = operator.attrgetter(name)(cupy)
        for keyword in keywords:
            signature = inspect.signature(function) if inspect.isfunction(function) else None
            assert re.search(rf"\b{keyword}=", str(signature or function.__doc__)), name
    calls = """Device.attributes Device.synchronize device.get_cublas_handle
    runtime.getDeviceProperties runtime.memGetInfo runtime.runtimeGetVersion"""
    assert all(operator.attrgetter(*calls.split())(cupy.cuda))
    assert real("cupyx").geterr()["linalg"] == "ignore"
    assert cupy.RawKernel.max_dynamic_shared_size_bytes
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert gpu.count() >= 0  # it must not raise where there is no driver


def test_dask_cuda_marks_its_workers_and_takes_our_options(monkeypatch):
    dask_cuda = real("dask_cuda")
    from dask_cuda.worker_common import worker_plugins

    monkeypatch.setattr("dask_cuda.worker_common.get_cpu_affinity", lambda _: [0])
    plugins = worker_plugins(**dict.fromkeys(inspect.signature(worker_plugins).parameters))
    assert any(type(plugin).__module__.startswith("dask_cuda") for plugin in plugins)
    options = inspect.signature(dask_cuda.LocalCUDACluster).parameters
    assert {"n_workers", "threads_per_worker", "memory_limit", "kwargs"} <= set(options)
