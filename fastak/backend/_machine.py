"""What the operating system and the NVIDIA driver say about this machine, whatever the backend."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator

# Values of these variables with which a user turns the GPU off on purpose.
_HIDING = {"CUDA_VISIBLE_DEVICES": ("", "-1"), "JAX_PLATFORMS": ("cpu",)}
_STDERR = 2


def system() -> str:
    """Return "Colab", "WSL2", "Linux", "Windows" or "macOS"."""
    if sys.platform in ("win32", "darwin"):
        return "Windows" if sys.platform == "win32" else "macOS"
    if "COLAB_RELEASE_TAG" in os.environ:
        return "Colab"
    return "WSL2" if "microsoft" in platform.release().lower() else "Linux"


def installed_gpus() -> list[str]:
    """List the GPUs that the driver reports. Raise `OSError` if an installed driver fails."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except subprocess.SubprocessError as error:
        raise OSError(f"nvidia-smi failed ({type(error).__name__})") from error
    return [line.replace(", ", " with driver ") for line in listed.stdout.splitlines() if line]


def expects_gpu() -> bool:
    """Check quickly, starting nothing, that NVIDIA's driver is installed and the GPU not hidden."""
    return not gpu_is_hidden() and shutil.which("nvidia-smi") is not None


def gpu_is_hidden() -> bool:
    """Check whether the user has turned the GPU off in the environment."""
    return any(os.environ.get(name) in values for name, values in _HIDING.items())


@contextlib.contextmanager
def quiet_without_gpu() -> Iterator[None]:
    """Discard the error that a CUDA build prints when it looks for a GPU where none is expected.

    The error is written from C++, so only redirecting the file descriptor hides it.
    """
    with contextlib.ExitStack() as stack:
        if not expects_gpu():
            with contextlib.suppress(OSError):  # a process may have no standard error
                original = os.dup(_STDERR)
                stack.callback(os.close, original)
                stack.callback(os.dup2, original, _STDERR)
                os.dup2(stack.enter_context(open(os.devnull, "w")).fileno(), _STDERR)
        yield
