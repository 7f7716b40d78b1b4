"""Finds or starts a Ray cluster, and divides its resources among the workers."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import joblib
import keras
import ray
from ray._private import ray_constants, services

from fastak import _checks
from fastak.backend import framework

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_LONGEST_FOLDER = 20  # Ray's sockets lie below it, and a socket's path has at most 107 bytes
# oneDNN and LightGBM, TensorFlow, and XLA under JAX each read a different thread variable.
_THREADS = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "PJRT_NPROC")
_PASSED_ON = ("FASTAK_CACHE", "TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS")


@dataclass(frozen=True)
class Cluster:
    """The workers and each one's resources. A `private` cluster was started for this `fit`."""

    workers: int
    cpus: int
    gpus: int
    private: bool

    def __str__(self) -> str:
        each = "a GPU" if self.gpus else f"{self.cpus} core(s)"
        where = "a private local Ray" if self.private else "Ray"
        return f"{where} ({self.workers} worker(s) with {each} each)"

    @property
    def options(self) -> dict[str, Any]:
        """The options of a worker's actor."""
        variables = dict.fromkeys(_THREADS, str(self.cpus))
        variables |= {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        variables |= {
            "KERAS_BACKEND": keras.backend.backend(),
            # The driver may already hold some of a GPU's memory.
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        if not self.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        if self.private:
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        environment = {"env_vars": variables}
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "runtime_env": environment}


@contextlib.contextmanager
def joined(workers: int) -> Iterator[Cluster]:
    """Join the user's Ray or start one, and on exit end whatever was started or connected."""
    with contextlib.ExitStack() as stack:
        private = not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "") in ("", "local")
        if not ray.is_initialized():
            stack.enter_context(_callers_handlers())
            folder = stack.enter_context(_scratch_folder()) if private else ""
            stack.callback(ray.shutdown)
            if private:
                workers = _start(workers, folder)
            else:
                ray.init(**_QUIET)
        yield _divided(workers, private)


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """Keep a Ray that starts in this context on loopback, and stop it from contacting other hosts.

    `ray.init` has arguments for neither. On Linux it swaps 127.0.0.1 for the machine's address,
    unless a switch meant for macOS is off, which it reads on import. And it starts the dashboard's
    process even without a dashboard, where the usage module asks three clouds' metadata servers
    even with reporting off. Ray goes on without that process, as it does when it fails to start.

    Under `uv run` it would also pack the working folder, and have uv make each worker's environment
    anew. Workers on this machine need neither, since they run the driver's interpreter.
    """
    variables = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        mock.patch.object(services, "start_api_server", return_value=(None, None)),
    ):
        yield


def _start(workers: int, folder: str) -> int:
    """Start a private Ray, and return how many workers there is room for."""
    gpus = len(framework.gpus())
    if 0 < gpus < workers:
        _checks.warn(f"parallel_trials={workers}, but there are {gpus} GPU(s), one for each trial.")
        workers = gpus
    with confined():
        ray.init(
            "local",
            num_cpus=max(joblib.cpu_count(), workers),  # joblib respects containers and affinity
            num_gpus=gpus,
            resources={"TPU": 0},  # Ray would ask Google's metadata server about any TPU it found
            include_dashboard=False,
            _temp_dir=folder,
            **_QUIET,
        )
    return workers


def _divided(workers: int, private: bool) -> Cluster:
    """Give each worker the most cores that let all fit on the nodes, beside other users' work."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = any(node.get("GPU") for node in nodes)

    def room(cpus: int) -> float:
        return sum(
            min(n.get("CPU", 0) // cpus, n.get("GPU", 0) if gpus else workers) for n in nodes
        )

    most = int(ray.available_resources().get("CPU", 0)) // workers
    cpus = next((n for n in range(most, 1, -1) if room(n) >= min(workers, room(1))), 1)
    return Cluster(workers, cpus, int(gpus), private)


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    too_long = os.name == "posix" and len(tempfile.gettempdir()) > _LONGEST_FOLDER
    return tempfile.TemporaryDirectory(
        prefix="fastak-", dir="/tmp" if too_long else None, ignore_cleanup_errors=True
    )


@contextlib.contextmanager
def _callers_handlers() -> Iterator[None]:
    """Restore the caller's SIGTERM handler on exit, since Ray leaves its own handler installed."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before)
