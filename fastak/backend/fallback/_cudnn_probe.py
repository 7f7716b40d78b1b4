"""Tries cuDNN's libraries in a child process, since one that is damaged aborts its caller.

cuDNN is a small library that loads its parts when they are first called, and aborts if it cannot.
No `except` sees that, so the answer is needed before the framework starts. It takes about 50 ms.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# The child prints cuDNN's version, then the name of each part that works. Errors go to stderr.
_CHILD = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for number, path in enumerate(sys.argv[1:], 2):
    try:
        cudnn = ctypes.CDLL(path)
        break
    except OSError as error:
        print(error, file=sys.stderr)
        if number == len(sys.argv):
            sys.exit(1)
print(cudnn.cudnnGetVersion(), flush=True)
for part in ("Graph", "Ops", "Cnn", "engines", "Adv"):
    if part == "engines":
        for name in ("heuristic", "engines_precompiled", "engines_runtime_compiled"):
            try:
                ctypes.CDLL(path.replace("libcudnn.so", f"libcudnn_{name}.so"))
            except OSError as error:  # the framework may bring another library that it lacks
                if "libcudnn" in str(error).partition(":")[0]:
                    sys.exit(str(error))
    elif status := getattr(cudnn, f"cudnn{part}VersionCheck")():
        sys.exit(f"cudnn{part}VersionCheck returned {status}")
    print(part, flush=True)
"""
_TIMEOUT = 60  # seconds, for a gigabyte of libraries on a slow disk


@dataclass(frozen=True)
class Damage:
    """What is wrong with cuDNN.

    Attributes:
        extent: "all" if cuDNN cannot even start, "kernels" if it has no kernels, and "recurrent" if
            it lacks only the recurrent ones.
    """

    extent: str
    cause: str


def probe(built_for: int, *, prefers_library_path: bool) -> Damage | None:
    """Try the cuDNN that a framework would load. Return None if it works, or if that is unknown.

    Args:
        built_for: The version that the framework needs, such as 90800 for 9.8.
        prefers_library_path: The framework looks in `LD_LIBRARY_PATH` before pip's package.
    """
    command = [sys.executable, "-I", "-S", "-c", _CHILD]
    command += _candidates(library_name(built_for), prefers_library_path)
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version, *passed = done.stdout.split() or ["0"]
    cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
    if "Graph" not in passed:
        return Damage("all", cause)
    if int(version) // 100 < built_for // 100:
        return Damage("all", f"its version is {version}, and {built_for} or later is needed")
    return (
        None
        if "Adv" in passed
        else Damage("recurrent" if "engines" in passed else "kernels", cause)
    )


def library_name(version: int) -> str:
    return f"libcudnn.so.{version // 10_000}"


def hide(name: str) -> None:
    """Load an empty library under this name, so that the framework finds none of its functions.

    The framework then reports an error where the real library would abort. A stand-in is needed
    because TensorFlow uses no GPU at all unless a library of that name loads.
    """
    descriptor = os.memfd_create(name)  # it stays open, since its path names the library
    os.write(descriptor, _empty_library(name))
    ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def _candidates(name: str, prefers_library_path: bool) -> list[str]:
    """List the files that the framework would try, in order. A bare name is left to the loader."""
    mapped = (
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    )
    if loaded := next((path for path in mapped if Path(path).name.startswith(name)), None):
        return [str(Path(loaded).with_name(name))]
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":") * prefers_library_path
    with contextlib.suppress(ImportError):
        package = importlib.util.find_spec("nvidia.cudnn")
        folders += [
            f"{folder}/lib" for folder in (package and package.submodule_search_locations) or ()
        ]
    return [*(f"{f}/{name}" for f in folders if f and Path(f, name).exists()), name]


def _empty_library(name: str) -> bytes:
    """Make a 64-bit ELF file with one segment, which holds its name and a table of no symbols."""
    with open("/proc/self/exe", "rb") as python:
        identity, machine = struct.unpack("16s2xH", python.read(20))
    dynamic, hashes, symbols, strings = 232, 328, 344, 368  # where each table starts
    names = b"\0%s\0" % name.encode()
    size = strings + len(names)
    # DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SONAME and DT_NULL
    entries = (4, hashes, 5, strings, 6, symbols, 10, len(names), 14, 1, 0, 0)
    return b"".join(
        [
            struct.pack("16sHHIQQQI6H", identity, 3, machine, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0),
            struct.pack("II6Q", 1, 6, 0, 0, 0, size, size, 1 << 16),  # PT_LOAD
            struct.pack("II6Q", 2, 6, dynamic, dynamic, dynamic, 96, 96, 8),  # PT_DYNAMIC
            struct.pack("II6Q", 0x6474E551, 6, 0, 0, 0, 0, 0, 16),  # PT_GNU_STACK: not executable
            struct.pack("12Q", *entries),
            struct.pack("4I", 1, 1, 0, 0),  # one empty bucket
            bytes(24),  # the null symbol
            names,
        ]
    )
