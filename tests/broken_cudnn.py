"""Breaks cuDNN for a child process, by putting a damaged copy of pip's package in front of it."""

import importlib.util
import os
from pathlib import Path

# For each way, the libraries that are replaced by a text file.
WAYS = {
    "its kernels": ("libcudnn_engines*", "libcudnn_adv*", "libcudnn_cnn*"),
    "its graph library": ("libcudnn_graph*",),
    "all of it": ("libcudnn*",),
}


def installed():
    """The folder of pip's cuDNN, or None."""
    package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn")
    return Path(package.submodule_search_locations[0], "lib") if package else None


def environment(folder, patterns):
    """Fill an empty folder, and return the variables with which a process finds cuDNN there."""
    copy = Path(folder, "nvidia", "cudnn", "lib")
    copy.mkdir(parents=True)
    (copy.parent / "__init__.py").touch()
    merging = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
    Path(folder, "nvidia", "__init__.py").write_text(merging)  # so its other packages are found
    for library in installed().glob("libcudnn*"):
        if any(map(library.match, patterns)):
            (copy / library.name).write_text("not a library\n" * 9)
        else:
            (copy / library.name).symlink_to(library)
    paths = {"LD_LIBRARY_PATH": str(copy), "PYTHONPATH": str(folder)}
    return {name: os.pathsep.join(filter(None, (p, os.getenv(name)))) for name, p in paths.items()}
