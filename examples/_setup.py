"""The first cells of every notebook. `make notebooks` puts them in place of their import."""

# %%
import importlib.util
import subprocess
import sys

REPOSITORY = "https://github.com/<owner>/fastak"  # where this notebook came from

if importlib.util.find_spec("fastak") is None:
    if "<owner>" in REPOSITORY:
        raise RuntimeError("Set REPOSITORY above to fastak's address.")
    wanted = f"fastak[plot,pretrained] @ git+{REPOSITORY}"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", wanted], check=True)

# %%
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
SCALE = float(os.environ.get("FASTAK_SCALE", "1"))  # of every time limit below


def fetch(kept, url, member=""):
    """`kept` in the folder FASTAK_DATA if it is there; or else `url`, or `member` of that zip."""
    if "FASTAK_DATA" in os.environ and Path(os.environ["FASTAK_DATA"], kept).exists():
        return Path(os.environ["FASTAK_DATA"], kept)
    from keras.utils import get_file

    return Path(get_file(origin=url, extract=bool(member), cache_subdir="fastak"), member)


# %%
import fastak as ak

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)

devices = keras.distribution.list_devices()
print(f"fastak {ak.__version__}, {keras.backend.backend()},", *devices)
if any(device.lower().startswith("gpu") for device in devices):
    SCALE *= 3  # compiling a model takes several times as long for a GPU
