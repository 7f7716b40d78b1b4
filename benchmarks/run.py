"""Runs the benchmarks one after another, and writes what they find into the docs.

Usage: python benchmarks/run.py DATA_FOLDER [SUITE...] [-- arguments for their scripts]

Each suite leaves benchmarks/results/SUITE.json. One that fails leaves its table as it was.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import _pages
from _common import HERE, LOG

DATA = "DATA"
SETTINGS = ("KERAS_BACKEND", "FASTAK_SEEDS", "FASTAK_SLOWNESS")
SUITES = {
    "autokeras": ["against_autokeras.py", DATA],
    "accuracy": ["search.py", DATA, "accuracy"],
    "tuners": ["search.py", DATA, "tuners"],
    "programs": ["programs.py", DATA],
    "airbench": ["airbench.py", DATA],
    "overhead": ["overhead.py"],
    "keras": ["against_keras.py", DATA],
    "speed": ["speed.py", DATA],
    "parts": ["parts.py", DATA],
    "data": ["data.py", DATA],
    "serving": ["serving.py", DATA],
    "decisions": ["decisions.py", DATA],
    "scaling": ["scaling.py", DATA],
    "tabular": ["tabular.py", DATA],
    "autogluon": ["against_autogluon.py", DATA],
    "few_labels": ["few_labels.py", DATA],
    "forecasting": ["forecasting.py", DATA],
    "short_series": ["short_series.py"],
    "dated": ["dated.py", DATA],
    "kernels": ["kernels.py"],
    "gpu": ["gpu.py", DATA],
}


def run(command, folder):
    """What the script reports, or None if it fails."""
    script, *arguments = (folder if word == DATA else word for word in command)
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        environment = os.environ | {LOG: str(log)}
        if subprocess.run([sys.executable, HERE / script, *arguments], env=environment).returncode:
            return None
        machine, *records = map(json.loads, log.read_text().splitlines())
    settings = "".join(f"{name}={os.environ[name]} " for name in SETTINGS if name in os.environ)
    return machine | {
        "command": f"{settings}python benchmarks/{' '.join(command)}",
        "rows": [record for record in records if "work" in record],
        "curves": [record for record in records if "curve" in record],
    }


def main(words):
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    arguments = parser.parse_args(words[:cut])
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if not Path(arguments.folder).is_dir():
        parser.error(f"{arguments.folder} is no folder; docs/benchmarks.md says what it must hold")

    (HERE / "results").mkdir(exist_ok=True)
    failed, missed = [], []
    for name in arguments.suites or SUITES:
        result = run([*SUITES[name], *words[cut + 1 :]], arguments.folder)
        if result is None:
            failed.append(name)
            continue
        (HERE / "results" / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
        _pages.publish(name, result, HERE.parent)
        missed += [row["work"].strip() for row in result["rows"] if row["met"] is False]
    print(f"\nTargets missed: {'; '.join(missed) or 'none'}")
    return f"These did not finish: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
