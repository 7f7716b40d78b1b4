"""What the benchmarks share: data, fresh processes, and the lines of a report."""

from __future__ import annotations

import json
import os
import platform
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
MISSED = 3  # the exit status of a script that has missed a target
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
LOG = "FASTAK_BENCHMARK_LOG"
SEEDS = range(int(os.environ.get("FASTAK_SEEDS", 1)))
# Time limits are for a machine on which AutoKeras's MNIST epoch takes 30 s. This multiplies them.
SLOWNESS = float(os.environ.get("FASTAK_SLOWNESS", 1))
IMAGES = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
_MARK = "RESULT "
_missed: list[str] = []


def image_file(folder: str | Path, name: str = "mnist") -> Path:
    return Path(folder, name, f"{name}.npz").resolve()


def load(path: str | Path) -> tuple[np.ndarray, ...]:
    with np.load(path) as file:
        return tuple(file[name] for name in ("x_train", "y_train", "x_test", "y_test"))


def in_fresh_process(
    script: str,
    *,
    python: str | Path = sys.executable,
    env: dict[str, str] | None = None,
    prefix: Sequence[str] = (),
    **task: Any,
) -> dict[str, Any]:
    """Call a script's `measure`, so that no measurement finds another's compilations or memory."""
    command = [*prefix, str(python), "-m", f"benchmarks.{script}", json.dumps(task, default=str)]
    variables = os.environ | (env or {})
    variables["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(ROOT), variables.get("PYTHONPATH")])
    )
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    results = [line for line in done.stdout.splitlines() if line.startswith(_MARK)]
    if done.returncode or not results:
        raise RuntimeError(f"{script} failed on {task}:\n{done.stderr[-3000:]}")
    return json.loads(results[-1].removeprefix(_MARK))


def run_script(main: Callable[..., Any] | None, measure: Callable[..., Any] | None = None) -> None:
    """Call `measure` for `in_fresh_process`, or else `main` with the command's arguments."""
    if measure and "".join(sys.argv[1:]).startswith("{"):
        print(f"\n{_MARK}{json.dumps(measure(**json.loads(sys.argv[1])))}")
    elif main is None or {"-h", "--help"} & {*sys.argv} or not sys.argv[1:]:
        print(sys.modules["__main__"].__doc__)
    else:
        RESULTS.mkdir(exist_ok=True)
        sys.exit(main(*sys.argv[1:]) or MISSED * bool(_missed))


def memory_gb(field: str = "VmHWM") -> float:
    """Read this process's peak resident memory, or with "VmRSS" its current one. Linux only."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e9


def medians(calls: dict[str, Callable[[], Any]], rounds: int = 9) -> dict[str, float]:
    """Time each call when warm. They take turns, so that a noisy spell hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def spread(values: Sequence[float], form: str) -> str:
    extremes = f" ({min(values):{form}} to {max(values):{form}})" * (len(values) > 1)
    return f"{statistics.median(values):{form}}{extremes}"


def header(title: str) -> None:
    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    versions = {n: installed[n] for n in ("keras", "tensorflow", "jax") if n in installed}
    versions = {"Python": platform.python_version()} | versions
    hardware = f"{os.cpu_count()} cores of {_processor()}"
    print(f"# {title}\n{hardware}; {', '.join(map(' '.join, versions.items()))}", flush=True)
    record(
        hardware=hardware, version=runpy.run_path(str(ROOT / "fastak/_version.py"))["__version__"]
    )


def report(
    work: str, measured: str, target: Any = "", met: bool | None = None, *, peer: str = ""
) -> None:
    """Print a row of the table. One whose `work` is indented is a detail, and stays out of it."""
    verdict = "" if met is None else f" | target {target}: {'met' if met else 'MISSED'}"
    print(f"{work}: {measured}{f' | {peer}' * bool(peer)}{verdict}", flush=True)
    _missed.extend([work] * (met is not None and not met))
    record(work=work, measured=measured, peer=peer)


def record(**facts: Any) -> None:
    """Tell `run.py`, if that is who started this script."""
    if LOG in os.environ:
        with open(os.environ[LOG], "a") as file:
            print(json.dumps(facts), file=file)


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    facts = {name.strip(): value.strip() for name, _, value in (x.partition(":") for x in lines)}
    widest = [f for f in ("avx2", "avx512f", "avx512_bf16") if f in facts.get("flags", "").split()]
    return " with ".join([facts.get("model name", platform.machine()), *widest[-1:]])
