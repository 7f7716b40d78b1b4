"""The checkpoint that `pretrained="owner/name"`, or a folder, stands for."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from fastak.blocks.core._block import GraphError
from fastak.blocks.core._context import build_context
from fastak.blocks.pretrained import _bert, _timm
from fastak.blocks.pretrained._base import PretrainedImageModel, PretrainedModel
from fastak.blocks.pretrained._chronos import CHRONOS, REVISION, ChronosCheckpoint
from fastak.blocks.pretrained._dinov2 import SMALL, SMALL_REVISION, Dinov2
from fastak.blocks.pretrained._text_encoders import KNOWN, TextCheckpoint

_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")
_PINNED = {
    CHRONOS: REVISION,
    SMALL: SMALL_REVISION,
    **{known.repository: known.revision for known in KNOWN.values()},
    **{name: revision for name, (revision, _) in _timm.PINNED.items()},
}
# For each kind of model: what it reads, and the architectures that fastak has for that.
_KINDS: dict[type, tuple[str, tuple[str, ...]]] = {
    TextCheckpoint: ("texts", tuple(_bert.KINDS)),
    PretrainedImageModel: ("images", ("dinov2", *_timm.ARCHITECTURES)),
    ChronosCheckpoint: ("series", ("Chronos2Model",)),
}


def is_named(pretrained: Any) -> bool:
    return isinstance(pretrained, str | os.PathLike)


def named(pretrained: Any, *kinds: type) -> Any:
    """Return the user's checkpoint, which must be of one of `kinds`, without reading its weights.

    The graph keeps it, since the delivered model is built on first use, when a folder may be gone.
    """
    name = os.fsdecode(pretrained)
    with build_context() as context:
        if (named, name) not in context.dependencies:
            try:
                model = _identified(source := _located(pretrained), kinds)
            except (ValueError, OSError) as error:
                message = f"{str(error).rstrip('.')}. Name another, or leave pretrained unset."
                raise GraphError(message) from error
            model.download_seconds += source.download_seconds
            context.dependencies[named, name] = model
        found = context.dependencies[named, name]
    if not isinstance(found, kinds):
        raise GraphError(f"pretrained={name!r} is no model of {_KINDS[kinds[0]][0]}.")
    return found


def _located(pretrained: Any) -> PretrainedModel:
    name, path = os.fsdecode(pretrained), Path(pretrained).expanduser()
    if not path.exists() and not (isinstance(pretrained, str) and _REPOSITORY.fullmatch(name)):
        raise ValueError(f"pretrained={name!r} is neither a folder nor a repository's 'owner/name'")
    source = PretrainedModel(name, path if path.exists() else None)
    source.revision = _PINNED.get(name)
    return source


def _identified(source: PretrainedModel, kinds: tuple[type, ...]) -> PretrainedModel:
    name, folder = source.name, source.folder
    with source.reading():
        config = source.settings()
        kind = config.get("model_type") or config.get("architecture")
        kind = config["architectures"][0] if "chronos_config" in config else kind
        if kind is None and folder and PretrainedImageModel in kinds:
            kind = _timm.TimmResNet.architecture_in(folder)
    offered = [known for each in kinds for known in _KINDS[each][1]]
    if kind not in offered:
        found = f"its architecture is {kind!r}" if kind else "no config.json of it was found"
        raise ValueError(f"pretrained={name!r}: {found}, and fastak reads {', '.join(offered)}")
    model: PretrainedModel
    if kind in _timm.ARCHITECTURES:
        model = _timm.TimmResNet(kind, folder, name)
    else:
        classes = {"dinov2": Dinov2, **dict.fromkeys(_bert.KINDS, TextCheckpoint)}
        model = classes.get(kind, ChronosCheckpoint)(name, folder)
    model.commit = source.commit
    with source.reading():  # report faults in the configuration files before any training
        if isinstance(model, PretrainedImageModel):
            _ = model.stride, model.scaling
        elif isinstance(model, TextCheckpoint):
            model.encoder()
        elif isinstance(model, ChronosCheckpoint):
            model.layer([1], [], mean=False)
    return model
