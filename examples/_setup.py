"""The first cell of every notebook. `make notebooks` puts it in place of its import."""

# %%
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

if importlib.util.find_spec("fastak") is None:  # install it from the checkout that holds this file
    folders = [Path.cwd(), *Path.cwd().parents, Path.cwd() / "fastak"]
    checkout = next((path for path in folders if (path / "fastak/_version.py").exists()), None)
    if checkout is None:
        raise ImportError("Install fastak first, or run this notebook in a clone of it.")
    wanted = f"{checkout}[plot,pretrained]"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", wanted], check=True)
    importlib.invalidate_caches()

import fastak as ak

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)

devices = keras.distribution.list_devices()
print(f"fastak {ak.__version__}, {keras.backend.backend()},", *devices)
SCALE = float(os.environ.get("FASTAK_SCALE", "1"))  # of every time limit below
if any(device.lower().startswith("gpu") for device in devices):
    SCALE *= 3  # compiling a model takes several times as long for a GPU


def fetch(kept, url, member=""):
    """`kept` in the folder FASTAK_DATA if it is there; or else `url`, or `member` of that zip."""
    if "FASTAK_DATA" in os.environ and Path(os.environ["FASTAK_DATA"], kept).exists():
        return Path(os.environ["FASTAK_DATA"], kept)
    found = keras.utils.get_file(origin=url, extract=bool(member), cache_subdir="fastak")
    return Path(found, member)
