"""Each family's real training step, compiled for GPUs that are not there. `make test-cuda`."""

import pytest

from tests.cuda.counting import GPUS, count
from tests.families import AIRBENCH, FAMILIES, GRADIENT_FREE

# What the step of the first release launched on a T4, on the same data.
RELEASE_KERNELS = {"MNIST": 102, "Table network": 60}
LARGE = ("ResNet", "Xception", "EfficientNet", "Fine-tuned ResNet-18")


@pytest.fixture(scope="session", autouse=True)
def _compile_once():
    """Not here: a program for a GPU that is not there cannot be loaded."""


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in GRADIENT_FREE])
def test_epochs_are_one_program_whose_steps_never_wait_for_the_host(family, gpu):
    counts = count(family, gpu)
    assert not counts.leaves_device
    assert (counts.waits, counts.loops) == (0, 0)
    assert counts.block > 1 or family in LARGE or counts.operations > 1e10
    half = {"T4": "float16", "H100": "bfloat16"}[gpu]
    assert counts.precision == (half if family in LARGE else "float32")
    assert ("cudnn_rnn_bwd_ffi" in counts.library_calls) == family.endswith("RNN")
    convolves = family.endswith("CNN") or family in ("MNIST", "CIFAR-10, augmented", *LARGE)
    assert ("cudnn$convBackwardFilter" in counts.library_calls) == convolves
    if gpu == "T4" and family in RELEASE_KERNELS:
        assert len(counts.kernels) <= 0.75 * RELEASE_KERNELS[family]


@pytest.mark.parametrize("name", AIRBENCH)
def test_airbench_has_a_third_fewer_kernels_and_only_a_long_run_has_cudnn(name):
    family, values = AIRBENCH[name]
    long, short = (count(family, "H100", epochs=epochs, **values) for epochs in (1000, 11))
    assert max(len(long.kernels), len(short.kernels)) <= 2 / 3 * 269  # of release 0.2.0
    assert (long.tuned, short.tuned) == (17, 0)


def test_a_gru_is_a_loop_of_fixed_length_with_its_inputs_projected_outside():
    counts = count("Text RNN", "T4", layer_type="gru", bidirectional=False)
    assert (counts.waits, counts.loops) == (0, 2)  # forward and backward
    depths = [k.origin.count("while/") for k in counts.kernels if k.library and k.origin]
    assert (
        len([depth for depth in depths if depth > min(depths)]) == 3
    )  # the state's, and its two gradients
