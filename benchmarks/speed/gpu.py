"""How soon a fit starts training, and how seldom the device waits for the host.

Usage: python -m benchmarks.speed.gpu DATA [--other CHECKOUT] [--small] [--parts NAME...]

Every fit runs in a new process with an empty cache, on the backend that KERAS_BACKEND names.
Without a GPU, the parts that time one are left out; `--small` runs them anyway, on a few rows.
With `--other`, each figure is followed by that checkout's.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import traceback

from benchmarks._common import (
    ROOT,
    header,
    image_file,
    in_fresh_process,
    report,
    run_script,
)
from tests import broken_cudnn

os.environ.setdefault(
    "KERAS_BACKEND", "tensorflow" if importlib.util.find_spec("tensorflow") else "jax"
)
ONE = {"max_trials": 1}
FITS = {  # of one trial
    "images": {"work": "images", "name": "mnist", "rows": 12_000, "fit": {"epochs": 2}, **ONE},
    "table network": {"work": "california", "fit": {"epochs": 12}, **ONE},
    "LSTM forecaster": {"work": "air_quality", "fit": {"epochs": 10, "batch_size": 32}, **ONE},
}
WITHOUT_GPU = ("programs", "calls", "outside")
ON_GPU = ("mnist", "cifar10", "lstm", "table", "broken", "searches")


class Benchmark:
    """Each public method is a part. The targets for seconds on a GPU are an H100's."""

    def __init__(self, folder, other, small):
        self.folder, self.small = folder, small
        self.checkouts = [str(ROOT), *[os.path.abspath(other or "")] * bool(other)]

    def programs(self):
        for name, task in FITS.items():
            counts = [run["programs"] for run in self._fit(**task)]
            report(
                f"Programs in a fit of one trial, {name}",
                _beside(counts, "d"),
                "10",
                counts[0] <= 10,
            )

    def calls(self):
        task = FITS["table network"] | {"pretend_gpu": True, "rows": 5000}
        few, many = (
            self._fit(**task | {"fit": {"epochs": n, "validation_split": 0.2}}) for n in (4, 36)
        )
        each = [(b["calls"] - a["calls"]) / 32 for a, b in zip(few, many, strict=True)]
        report(
            "Calls to the device for an epoch of a small model",
            _beside(each, ".2f"),
            "1",
            each[0] <= 1,
        )

    def outside(self):
        runs = self._fit(work="california", time_limit=3 if self.small else 20)
        work = [run["seconds"] - run["shares"]["compiling"] for run in runs]
        shares = [1 - r["shares"]["running programs"] / w for r, w in zip(runs, work, strict=True)]
        name = "Share of a search of table networks outside programs, compiling aside"
        report(name, _beside(shares, ".1%"), "10%", None if self.small else shares[0] <= 0.1)
        _report_shares(runs)

    def mnist(self):
        self._timed("MNIST, `time_limit=5`", 5.5, 0.995, work="images", name="mnist", time_limit=5)

    def cifar10(self):
        if not image_file(self.folder, "cifar10").exists():
            report("CIFAR-10's largest network", "needs cifar10/cifar10.npz")
            return
        fit = {"epochs": 1 if self.small else 11, "validation_split": 0.02}
        self._timed(
            "CIFAR-10's largest network, 11 epochs", 10, 0.94, work="widest", fit=fit, **ONE
        )

    def lstm(self):
        self._timed("The air-quality tutorial with an LSTM", 3.5, None, **FITS["LSTM forecaster"])

    def table(self):
        self._timed("One table network, 12 epochs of California", 2, None, **FITS["table network"])

    def searches(self):
        for title, seconds, goal, task in (
            ("CIFAR-10, accuracy", 15, 0.94, {"work": "images", "name": "cifar10"}),
            ("CIFAR-10, accuracy", 60, 0.955, {"work": "images", "name": "cifar10"}),
            ("A million rows of Friedman's function, RMSE", 10, 0.505, {"work": "friedman"}),
            ("California, RMSE", 30, 40_500, {"work": "california", "models": None}),
        ):
            runs = self._fit(time_limit=2 if self.small else seconds, **task)
            scores = [run["score"] for run in runs]
            met = scores[0] <= goal if "RMSE" in title else scores[0] >= goal
            report(
                f"{title} in {seconds} s", _beside(scores, ".5g"), goal, None if self.small else met
            )
            _report_shares(runs)

    def broken(self):
        if not broken_cudnn.installed():
            report("With cuDNN broken", "needs pip's cuDNN")
            return
        for way, patterns in broken_cudnn.WAYS.items():
            for name in ("images", "LSTM forecaster"):
                with tempfile.TemporaryDirectory() as folder:
                    env = broken_cudnn.environment(folder, patterns)
                    (run,) = self._fit(**FITS[name], env=env, checkouts=self.checkouts[:1])
                measured = (
                    f"{run['seconds']:.1f} s on {run['kernels']}, {run['fallbacks']} warning(s)"
                )
                met = run["kernels"] == "generic" and run["fallbacks"] == 1
                report(f"cuDNN without {way}, {name}", measured, "the GPU, one warning", met)

    def _timed(self, title, seconds, accuracy, **task):
        runs = self._fit(**task)
        met = runs[0]["seconds"] <= seconds and (not accuracy or runs[0]["score"] >= accuracy)
        target = f"{seconds} s" + (f"; {accuracy:.1%}" if accuracy else "")
        measured = [_result(run) if accuracy else f"{run['seconds']:.1f} s" for run in runs]
        report(title, _beside(measured), target, None if self.small else met)
        _report_shares(runs)

    def _fit(self, checkouts=None, env=None, **task):
        task |= {"folder": self.folder} | ({"rows": 600} if self.small else {})
        runs = []
        for checkout in checkouts or self.checkouts:
            with tempfile.TemporaryDirectory() as cache:
                variables = {"XDG_CACHE_HOME": cache, "FASTAK_CACHE": ""} | (env or {})
                runs.append(
                    in_fresh_process("speed._fit_watched", env=variables, checkout=checkout, **task)
                )
        return runs


def _result(run):
    return f"{run['score']:.2%} in {run['seconds']:.1f} s"


def _beside(values, form=""):
    return " against ".join(f"{value:{form}}" for value in values)


def _report_shares(runs):
    for run in runs:
        shares = ", ".join(f"{kind} {seconds:.2f}" for kind, seconds in run["shares"].items())
        report(f"  {run['trials']} trial(s) on {run['kernels']} kernels; seconds", shares)


def _gpu():
    script = (
        "from fastak.backend import framework; print(*[gpu.name for gpu in framework.gpus()][:1])"
    )
    asked = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    return asked.stdout.strip()


def main(*words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--other")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=(*ON_GPU, *WITHOUT_GPU))
    arguments, start, gpu = parser.parse_args(words), time.monotonic(), _gpu()
    header(f"{gpu or 'No GPU'}, with {os.environ['KERAS_BACKEND']}")
    benchmark, unfinished = Benchmark(arguments.folder, arguments.other, arguments.small), []
    for part in arguments.parts or ON_GPU * bool(gpu or arguments.small) + WITHOUT_GPU:
        try:
            getattr(benchmark, part)()
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            unfinished.append(part)
    report("  In all", f"{time.monotonic() - start:.0f} s")
    return f"Not finished: {', '.join(unfinished)}" if unfinished else 0


if __name__ == "__main__":
    run_script(main)
