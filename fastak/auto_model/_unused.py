"""Warnings and errors about arguments, and words of a text, that turn out to have no effect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fastak import _checks
from fastak._records import Member, Trial
from fastak.blocks import FROZEN, MAX_NETWORK_WORDS, TUNED, ClassificationHead, Head, losses
from fastak.data import LabelSpec, Specs, TableSpec, TextSpec
from fastak.training import AUTO


def refuse_threshold(threshold: float | str, specs: Specs) -> None:
    count = sum(isinstance(spec, LabelSpec) and spec.has_threshold for spec in specs.targets)
    if threshold != 0.5 and not count:
        raise ValueError(
            f"threshold={threshold!r} decides between two classes, or each of several "
            "labels, and y has neither. Leave it unset, and use predict_proba to be stricter."
        )
    if threshold == AUTO and count > 1:
        raise ValueError(
            f"threshold='auto' finds one number, and {count} heads would each need their own. "
            "Give a number, or choose them from validation_predictions()."
        )


def warn_of_training_arguments(arguments: Mapping[str, Any], rows: Sequence[Trial]) -> None:
    """Warn of `arguments` that are about gradient steps, if no trial took any."""
    given = [name for name, value in arguments.items() if value is not None]
    trials = [trial for trial in rows if trial.values is not None]
    if given and trials and all(trial.gradient_free for trial in trials):
        _checks.warn(
            f"{' and '.join(given)} had no effect: every trial was of a family that takes no "
            f"gradient steps ({_families(trials)}). Name a network in models, or allow more trials."
        )


def warn_of_class_loss(
    heads: Sequence[Head], rows: Sequence[Trial], members: Sequence[Member]
) -> None:
    """Warn if the model has members that were fitted by cross-entropy, and not the user's loss."""
    own = (head._custom_loss for head in heads if isinstance(head, ClassificationHead))
    if all(loss is None or losses.is_cross_entropy(loss) for loss in own):
        return
    if trials := [trial for trial in _delivered(rows, members) if trial.gradient_free]:
        _checks.warn(
            f"Your loss chose this model, but its members that take no gradient steps "
            f"({_families(trials)}) were fitted by cross-entropy. To train on your loss, name "
            "only networks in models; to weigh classes in every family, pass class_weight."
        )


def warn_of_unread_words(specs: Specs, rows: Sequence[Trial], members: Sequence[Member]) -> None:
    """Warn if the model has only networks, and the texts are longer than those networks read."""
    extents = [spec.extent for spec in specs.inputs if isinstance(spec, TextSpec)]
    extents += [e for spec in specs.inputs if isinstance(spec, TableSpec) for e in spec.extents]
    longest = max((extent.words for extent in extents), default=0)
    trials = _delivered(rows, members)
    reads_all = (t.gradient_free or t.family in (FROZEN, TUNED) for t in trials)
    if longest > MAX_NETWORK_WORDS and trials and not any(reads_all):
        _checks.warn(
            f"The texts have up to about {longest:,} words, and a network reads the first "
            f"{MAX_NETWORK_WORDS} unless a TextToIntSequence sets output_sequence_length. The "
            "family 'linear' reads them all."
        )


def _delivered(rows: Sequence[Trial], members: Sequence[Member]) -> list[Trial]:
    values = [member.values for member in members]
    return [trial for trial in rows if trial.values in values]


def _families(trials: Sequence[Trial]) -> str:
    return ", ".join(sorted({trial.family for trial in trials}))
