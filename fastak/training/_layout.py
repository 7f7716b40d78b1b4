"""Chooses the sizes that a candidate's program is compiled for."""

from __future__ import annotations

import math

import keras

from fastak.backend import ExecutionConfig
from fastak.training._messages import CandidateInfo
from fastak.training._problem import SearchProblem
from fastak.training.device._feed import Layout

# All are untuned.
_TRAINING_ROWS = 1024  # the most rows on which a fold's training scores are computed
_CHEAP_ROW_FLOPS = 2e6  # cheaper rows are scored 16 training batches at a time, not 2
_LARGE_BATCH = 512  # such a batch keeps a device busy, and is not doubled for scoring
_MAX_STEPS, _MAX_EPOCHS = 2048, 16  # in one stretch, and in one call
_RECORD_BYTES, _GPU_RECORD_BYTES = 1 << 23, 1 << 26  # for a call's weights and predictions
# A block of steps is small enough that a slow GPU ends it within about 20 ms, and that rounding a
# short run to whole blocks does no harm.
_MAX_BLOCK, _BLOCK_FLOPS = 16, 5e10


def layout_for(
    problem: SearchProblem,
    info: CandidateInfo,
    model: keras.Model,
    config: ExecutionConfig,
    *,
    batch_size: int,
    width: int,
    streams: bool,
) -> Layout:
    """Choose a program's sizes, with room to train on all rows so that a refit compiles nothing."""
    dataset, watched = problem.dataset, streams or bool(problem.callbacks)
    steps = math.ceil(max(len(fold.train) for fold in dataset.folds) / batch_size)
    longest = min(int(_BLOCK_FLOPS / (info.flops * batch_size * width)), _MAX_BLOCK)
    longest = max(longest, 1) if config.gpu and config.xla and not watched else 1
    block = math.ceil(steps / math.ceil(steps / longest))  # the size that pads an epoch the least
    lines = math.ceil(len(dataset.source) / batch_size / block) * block

    scored = max(len(fold.validation) for fold in dataset.folds)
    is_cheap = info.flops < _CHEAP_ROW_FLOPS
    most = batch_size * (16 if is_cheap else 1 if batch_size >= _LARGE_BATCH else 2)
    size = math.ceil(scored / math.ceil(scored / most)) if scored else batch_size
    batches = math.ceil(scored / size), math.ceil(training_rows(scored, batch_size) / size)

    outputs = sum(math.prod(x.shape[1:]) for x in model.outputs)
    record = 4 * width * (info.parameters + sum(batches) * size * outputs)
    epochs = (_GPU_RECORD_BYTES if config.gpu else _RECORD_BYTES) // record
    # Only float32 weights are recorded by epoch. fastak's own integer weights do not train.
    others = {weight.dtype for weight in model.weights} - {"float32"}
    is_recorded = not any(problem.graph.users_blocks or "float" in dtype for dtype in others)
    epochs = epochs if info.is_swappable and is_recorded and not watched else 1
    return Layout(
        width=width,
        batch_size=batch_size,
        folds=len(dataset.folds) if info.is_swappable else 1,
        lines=lines,
        block=block,
        capacity=min(lines, _MAX_STEPS // block * block),
        stretches=min(max(epochs, 1), _MAX_EPOCHS),
        score_size=size,
        validation_batches=batches[0],
        training_batches=batches[1],
    )


def training_rows(validation_rows: int, batch_size: int) -> int:
    """Return how many of a fold's training rows to score: at most as many as it validates on."""
    return min(validation_rows or batch_size, _TRAINING_ROWS)
