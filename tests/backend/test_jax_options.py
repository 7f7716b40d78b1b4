import numpy as np
import pytest

from fastak.backend import ExecutionConfig, framework
from tests.helpers import only_jax

pytestmark = only_jax
TRITON = "xla_gpu_enable_triton_gemm"


def test_an_option_that_this_xla_lacks_is_left_out(monkeypatch):
    from fastak.backend.jax import _options

    monkeypatch.setattr(_options, "_GPU", "xla_no_such_option")
    assert _options.compiler_options(gpu=True) == {}


@pytest.mark.parametrize(("flags", "expected"), [("", False), (f"--{TRITON}=true", None)])
def test_triton_is_off_on_a_gpu_unless_the_user_has_chosen(monkeypatch, flags, expected):
    import jax

    jit, given = jax.jit, {}

    def watched(function, **settings):
        given.update(settings.get("compiler_options", {}))
        return jit(function, **settings)

    jax.devices()  # XLA reads its flags once, and has to do so before they are changed
    monkeypatch.setenv("XLA_FLAGS", flags)
    monkeypatch.setattr(jax, "jit", watched)
    square = framework.compile_call(lambda x: [x @ x], [], ExecutionConfig(gpu=True))
    np.testing.assert_array_equal(square(np.ones((2, 2), "float32"))[0], np.full((2, 2), 2))
    assert given.get(TRITON) is expected
