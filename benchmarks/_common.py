"""What the benchmarks share: data, fresh processes, and the lines of a report."""

from __future__ import annotations

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))  # so that a plain checkout will do
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
_MARK = "RESULT "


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
    """Run `serve` in `script`, so that no measurement finds another's compilations or memory."""
    command = [*prefix, str(python), str(HERE / script), json.dumps(task, default=str)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    results = [line for line in done.stdout.splitlines() if line.startswith(_MARK)]
    if done.returncode or not results:
        raise RuntimeError(f"{script} failed on {task}:\n{done.stderr[-3000:]}")
    return json.loads(results[-1].removeprefix(_MARK))


def serve(measure: Callable[..., dict[str, Any]]) -> None:
    print(f"\n{_MARK}{json.dumps(measure(**json.loads(sys.argv[1])))}")


def memory_gb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with "VmRSS" its current one. Linux only."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e9


def medians(calls: dict[str, Callable[[], Any]], rounds: int = 9) -> dict[str, float]:
    """Warm seconds for each call. They take turns, so that a noisy spell hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def header(title: str) -> None:
    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    versions = [f"{n} {installed[n]}" for n in ("keras", "tensorflow", "jax") if n in installed]
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"# {title}\n{machine}, {', '.join(versions)}", flush=True)


def report(work: str, measured: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else f" | target {target}: {'met' if met else 'MISSED'}"
    print(f"{work}: {measured}{verdict}", flush=True)
