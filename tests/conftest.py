import contextlib
import gc
import os
import types
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:  # idle threads spin, and starve the other workers
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# The tests give the same results on a machine with a GPU, which only `make test-gpu` uses.
if "FASTAK_TEST_GPU" not in os.environ:
    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")

    # Most tests spend far longer compiling than running, and this saves a third of their time.
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    )

import numpy as np
import pytest

import fastak as ak
from fastak.backend import Gpu, KernelManager, device_status, framework
from fastak.blocks.pretrained import _hub
from fastak.training._compiled import CompiledModel
from tests.helpers import BACKEND, QUICK, stripes

os.environ.setdefault("MPLBACKEND", "agg")
ON_GPU = "FASTAK_TEST_GPU" in os.environ

# A second CPU device for the tests of data parallelism. It has to be asked for before any is used.
if BACKEND == "tensorflow":
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
elif BACKEND == "jax":
    import jax

    jax.config.update("jax_num_cpu_devices", 2)


def pytest_sessionstart():
    if ON_GPU and not framework.gpus():
        pytest.exit(f"FASTAK_TEST_GPU is set, but {framework.NAME} sees no GPU.")


def pytest_collection_finish():
    gc.freeze()  # every full collection would otherwise walk the frameworks' million objects


@pytest.fixture(scope="session", autouse=True)
def _compile_once(tmp_path_factory):
    """Many tests compile the same small programs, which takes most of their time on JAX."""
    if BACKEND == "jax":
        framework.keep_programs_in(tmp_path_factory.mktemp("programs"))


@pytest.fixture(autouse=True)
def _working_device():
    """What one test finds out about the device does not reach the next."""
    yield
    device_status.reset()


@pytest.fixture(autouse=True)
def _comparable_on_a_gpu(request):
    """Layers that a test calls by itself would round to TF32. tests/gpu checks fastak's own."""
    rounds = ON_GPU and request.path.parent.name != "gpu"
    with framework.full_precision() if rounds else contextlib.nullcontext():
        yield


@pytest.fixture(autouse=True)
def _no_encoder_downloads(request, monkeypatch):
    """`make test` has to pass offline. Its tests of ResNets skip there."""

    def download(repository, *arguments):
        if not repository.startswith("timm/"):
            pytest.fail(f"A quick test wants {repository}. Pass pretrained=False, or mark it slow.")
        return stock(repository, *arguments)

    if not request.node.get_closest_marker("slow"):
        stock = _hub.download
        monkeypatch.setattr(_hub, "download", download)


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("Pretend GPU", None)])


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only in training: `step` seconds a step, and `compiling` for each model."""
    clock = types.SimpleNamespace(now=0.0, step=0.01, compiling=1.0)
    monkeypatch.setattr("fastak._clock.now", lambda: clock.now)
    monkeypatch.setattr(KernelManager, "throughput", lambda self: 0.0)  # so the rate is assumed
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)  # so that no other thread turns the clock
    call = CompiledModel._call

    def timed_call(compiled, arguments, counts):
        if steps := int(counts[:, 0].sum()):
            clock.now += steps * clock.step + vars(compiled).pop("owed", 0)
        return call(compiled, arguments, counts)

    def start(compiled, *arguments, real=CompiledModel.__init__):
        real(compiled, *arguments)
        compiled.owed = clock.compiling

    monkeypatch.setattr(CompiledModel, "_call", timed_call)
    monkeypatch.setattr(CompiledModel, "__init__", start)
    return clock


@pytest.fixture(scope="session")
def classifier():
    """Fitted on `stripes`. Tests share it, so they must not change it."""
    return ak.ImageClassifier(max_trials=1, seed=0, verbose=0).fit(*stripes(), **QUICK)


@pytest.fixture(scope="session")
def mnist():
    path = Path(os.environ.get("FASTAK_DATA", ""), "mnist", "mnist.npz")
    if not path.is_file():
        pytest.skip("set FASTAK_DATA to a folder that holds mnist/mnist.npz")
    with np.load(path) as file:
        return dict(file)
