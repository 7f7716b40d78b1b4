"""Data parallelism with `tf.distribute`."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from fastak.backend._keras_internals import seed_generators, sublayers
from fastak.backend._parallel import DataParallel

_SEED_STRIDE = 1_000_003


class Seeds(keras.random.SeedGenerator):
    """A seed generator that gives each replica its own numbers, which Keras's would not."""

    def next(self, ordered: bool = True) -> Any:
        seed, context = super().next(ordered), tf.distribute.get_replica_context()
        if context is None or context.num_replicas_in_sync == 1:
            return seed
        return seed + tf.cast(context.replica_id_in_sync_group, seed.dtype) * [_SEED_STRIDE, 0]


class Replicated(DataParallel):
    """Data parallelism in which the first device holds the data, and sends out each batch."""

    def __init__(self, strategy: Any) -> None:
        kinds = tf.distribute.MirroredStrategy, tf.distribute.OneDeviceStrategy
        if not isinstance(strategy, kinds):
            raise TypeError(
                "On TensorFlow, distribution_strategy must be a tf.distribute.MirroredStrategy or "
                f"OneDeviceStrategy, but is {strategy!r}. For several machines, use "
                "parallel_trials."
            )
        self._strategy, self.count = strategy, strategy.num_replicas_in_sync

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self._strategy.scope()

    def adapt(self, model: keras.Model) -> None:
        for layer in sublayers(model) if self.count > 1 else ():
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = True
            for generator in seed_generators(layer):
                if type(generator) is keras.random.SeedGenerator:
                    generator.__class__ = Seeds

    def run(self, update: Callable[[Any], list[Any]], batch: Any) -> list[Any]:
        def own(context: Any) -> Any:
            size = tf.nest.flatten(batch)[0].shape[0] // self.count
            first = context.replica_id_in_sync_group * size
            # Slices, since `tf.split` has no GPU kernel for uint8.
            return tf.nest.map_structure(lambda x: x[first : first + size], batch)

        rows = self._strategy.experimental_distribute_values_from_function(own)
        context = contextvars.copy_context()  # each replica is traced in a thread of its own

        @tf.autograph.experimental.do_not_convert
        def replica(rows: Any) -> list[Any]:
            return context.copy().run(update, rows)

        found = self._strategy.run(replica, (rows,))
        return [
            tf.concat(parts, 0) if parts[0].shape.rank else tf.add_n(parts) / self.count
            for parts in map(self._strategy.experimental_local_results, found)
        ]
