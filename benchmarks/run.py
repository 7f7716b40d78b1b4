"""Runs benchmarks one after another, and writes their tables into docs/benchmarks.md.

Usage: python -m benchmarks.run DATA [NAME...] [-- arguments for their scripts]

The exit status is 1 if a script fails or misses a target. A failure leaves its table alone.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks._common import LOG, MISSED, ROOT

PAGE, PLOT = ROOT / "docs/benchmarks.md", ROOT / "docs/accuracy.svg"
SETTINGS = ("KERAS_BACKEND", "FASTAK_SLOWNESS")
BETWEEN = "(<!-- {} -->\n).*?(?=<!-- end -->)"


def run(name, folder, arguments):
    """Return a script's exit status, and what it has recorded."""
    with tempfile.TemporaryDirectory() as scratch:
        (log := Path(scratch, "log")).touch()
        command = [sys.executable, "-m", f"benchmarks.{name}", folder, *arguments]
        status = subprocess.run(command, env=os.environ | {LOG: str(log)}).returncode
        return status, list(map(json.loads, log.read_text().splitlines()))


def table(machine, records, arguments):
    rows = [row for row in records if "work" in row and not row["work"].startswith(" ")]
    width = 2 + any(row["peer"] for row in rows)
    cells = [("", "fastak", "Beside it")]
    cells += [(row["work"], row["measured"], row["peer"]) for row in rows]
    lines = ["|" + "".join(f" {cell} |" if cell else "|" for cell in own[:width]) for own in cells]
    lines.insert(1, "|---" * width + "|")
    settings = [f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ]
    how = f", with `{' '.join([*settings, *arguments])}`" * bool(settings or arguments)
    source = f"Release {machine['version']} on {machine['hardware']}{how}."
    return "\n".join(["", *lines, "", source, "", ""])


def plot(curves, path):
    """A panel for each data set, and a line for each seed."""
    import matplotlib
    from matplotlib import ticker
    from matplotlib.figure import Figure

    sets = list(dict.fromkeys(curve["data"] for curve in curves))
    figure = Figure((3.4 * len(sets), 3), layout="constrained")
    panels = dict(zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True))
    for curve in curves:
        colour = "C0" if curve["who"] == "fastak" else "C1"
        label = curve["who"] if curve["seed"] == 0 else None
        axes = panels[curve["data"]]
        axes.plot(*zip(*curve["curve"], strict=True), ".-", color=colour, label=label, alpha=0.8)
    for name, axes in panels.items():
        axes.set(title=name, xscale="log", xlabel="seconds")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        axes.grid(alpha=0.3)
    panels[sets[0]].set_ylabel("test accuracy")
    panels[sets[0]].legend(loc="lower left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(words):
    cut = words.index("--") if "--" in words else len(words)
    known = re.findall(r"<!-- (\w+\.\w+) -->", PAGE.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; all by default")
    flags, arguments, statuses = parser.parse_args(words[:cut]), words[cut + 1 :], {}
    if unknown := [name for name in flags.names if name not in known]:
        parser.error(f"there is no table for {unknown[0]!r}; choose from {', '.join(known)}")
    if not Path(flags.folder).is_dir():
        parser.error(f"{flags.folder} is no folder; docs/benchmarks.md says what it must hold")
    for name in flags.names or known:
        statuses[name], records = run(name, flags.folder, arguments)
        if statuses[name] in (0, MISSED):
            text = table(records[0], records, arguments).replace("\\", r"\\")
            between = re.compile(BETWEEN.format(re.escape(name)), re.DOTALL)
            PAGE.write_text(between.sub(rf"\g<1>{text}", PAGE.read_text()))
            if curves := [record for record in records if "curve" in record]:
                plot(curves, PLOT)
    outcomes = (
        f"{n} {'missed a target' if s == MISSED else 'failed'}" for n, s in statuses.items() if s
    )
    return "; ".join(outcomes) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
