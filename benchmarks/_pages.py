"""Puts a suite's result between its markers in the docs, and draws its curves."""

import re

PAGES = ("docs/benchmarks.md", "benchmarks/README.md")
PLOT = "docs/accuracy.svg"


def publish(name, result, root):
    between = re.compile(f"(<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in (root / path for path in PAGES):
        page.write_text(between.sub(lambda found: found[1] + table(result), page.read_text()))
    if result["curves"]:
        plot(result["curves"], root / PLOT)


def table(result):
    lines = ["", "| Work | Measured | Target |", "| --- | --- | --- |"]
    for row in (row for row in result["rows"] if not row["work"].startswith(" ")):
        target = {None: "", True: row["target"], False: f"{row['target']}: **missed**"}[row["met"]]
        lines.append(f"| {row['work']} | {row['measured']} | {target} |")
    versions = ", ".join(map(" ".join, result["versions"].items()))
    source = f"`{result['command']}` on {result['hardware']}; {versions}."
    return "\n".join([*lines, "", source, "", ""])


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
