"""The block of recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, check_arguments
from fastak.blocks.core._helpers import Bool, Float, Int, Str, drop, mask_of
from fastak.layers import MaskedBidirectional, MaskedGRU, MaskedLSTM, Pack, Unpack


class RNNBlock(Block):
    """Stacked LSTM or GRU layers over (batch, steps, features). None means searched.

    It honours a Keras mask of any pattern, and uses cuDNN wherever that works.
    """

    @_checks.strict
    def __init__(
        self,
        return_sequences: Bool = False,
        bidirectional: Bool = None,
        num_layers: Int = None,
        layer_type: Str = None,
        *,
        num_units: Int = None,
        dropout: Float = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            return_sequences=(return_sequences, bool),
            bidirectional=(bidirectional, bool),
            num_layers=(num_layers, int),
            layer_type=(layer_type, ("gru", "lstm")),
            num_units=(num_units, int),
            dropout=(dropout, float),
        )
        self.return_sequences = return_sequences
        self.bidirectional = bidirectional
        self.num_layers = num_layers
        self.layer_type = layer_type
        self.num_units = num_units
        self.dropout = dropout

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = self._only(inputs, 3)
        kind = self._choose(hp, "layer_type", ["lstm", "gru"])
        bidirectional = self._choose(hp, "bidirectional", [True, False], tiny=False)
        depth = self._choose(hp, "num_layers", [1, 2, 3], large=2, huge=2)
        widths = [32, 8, 16, 64, 128]
        units = self._choose(hp, "num_units", widths, tiny=8, medium=64, large=64, huge=128)
        dropout = self._number(hp, "dropout", [0.0, 0.1, 0.25])
        all_steps = self._choose(hp, "return_sequences", [False, True])

        present, packed = mask_of(x), None
        lstm, gru, both_ways = layers.LSTM, layers.GRU, layers.Bidirectional
        if present is not None:
            lstm, gru, both_ways = MaskedLSTM, MaskedGRU, MaskedBidirectional
            x, packed = Pack()(x, present)
        for index in range(depth):
            sequences = all_steps or index < depth - 1
            rnn = (lstm if kind == "lstm" else gru)(units, return_sequences=sequences)
            rnn = both_ways(rnn) if bidirectional else rnn
            # Dropout is a separate layer: on JAX, an RNN with dropout loses the fused cuDNN call.
            x = drop(rnn(x, mask=packed), dropout)
        return Unpack()([x, present]) if present is not None and all_steps else x
