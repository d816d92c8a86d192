"""The model of docs/model.md in ONNX's operators. B is the batch, and S the source's length."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ._onnx_builder import INT32, INT64, Array, Graph, Value

PAD, START, END = 0, 2, 3


class Encoded(NamedTuple):
    memory: Value  # [B, S, M]
    keys: Value  # [B, S, H]
    padding: Value  # [B, S], true there


class Network:
    def __init__(self, shape: Mapping[str, Any], weights: Mapping[str, Array]) -> None:
        self.shape, self.weights = shape, weights
        self.hidden: int = shape["hidden_size"]
        self.is_lstm: bool = shape["cell"] == "lstm"
        self.feeds: bool = shape["decoder"] == "input-feeding"
        layers = shape["encoder_layers"]
        self.reverse_layers = {"gnmt": 1, "unidirectional": 0, "bidirectional": layers}[
            shape["encoder"]
        ]
        self.memory_size: int = self.hidden * (2 if self.reverse_layers == layers else 1)
        tying = shape["tie_embeddings"]
        self.target_table = "source_embedding" if tying == "all" else "target_embedding"
        self.softmax_weight = f"{'softmax' if tying == 'none' else self.target_table}.weight"
        # Each layer's output and an LSTM's cell, and then the context that is fed back.
        self.state_widths = [self.hidden] * shape["decoder_layers"] * (2 if self.is_lstm else 1)
        self.state_widths += [self.memory_size] * self.feeds

    def encode(self, g: Graph, source: Value) -> tuple[Encoded, Value]:
        """Also returns each row's length, [B]."""
        padding = g.op("Equal", source, PAD)
        lengths = g.op("ReduceSum", g.op("Cast", g.op("Not", padding), to=INT64), [1], keepdims=0)
        words = self._embed(g, "source_embedding", g.op("Transpose", source))
        steps = g.op("Cast", lengths, to=INT32)

        def stack(x: Value, first: int, suffix: str) -> Value:
            for i in range(first, self.shape["encoder_layers"]):
                x = self._joined(g, i, x, self._recur(g, i, suffix, x, steps))
            return x

        if self.reverse_layers == 1:
            both = g.concat(
                *(self._recur(g, 0, suffix, words, steps) for suffix in ("", "_reverse"))
            )
            top = stack(self._normalized(g, both), 1, "")
        elif self.reverse_layers > 1:
            top = g.concat(stack(words, 0, ""), stack(words, 0, "_reverse"))
        else:
            top = stack(words, 0, "")
        memory = g.op("Transpose", top, perm=[1, 0, 2])
        return Encoded(memory, self._product(g, memory, "attention.key.weight"), padding), lengths

    def first_state(self, g: Graph, source: Value) -> Value:
        return g.filled(g.op("Shape", source, end=1), sum(self.state_widths), np.float32(0))

    def step(
        self, g: Graph, token: Value, state: Value, encoded: Encoded
    ) -> tuple[Value, Value, Value]:
        """The logits [B, V], the next state, and the attention's weights [B, S]."""
        before = g.split(state, self.state_widths)
        after: list[Value] = []
        x = self._embed(g, self.target_table, token)
        context = before.pop() if self.feeds else ""
        weights = ""
        layers = self.shape["decoder_layers"]
        for i in range(layers):
            reads_context = i == 0 if self.feeds else i > 0
            cell = self._lstm if self.is_lstm else self._gru
            own = cell(
                g,
                f"decoder.{i}",
                g.concat(x, context) if reads_context else x,
                before[len(after) :],
            )
            after += own
            x = self._joined(g, i, x, own[0])
            if i == (layers - 1 if self.feeds else 0):
                context, weights = self._attend(g, x, encoded)
        output = g.op("Tanh", self._affine(g, g.concat(x, context), "output.weight", "output.bias"))
        logits = self._affine(g, output, self.softmax_weight, "softmax.bias")
        return logits, g.concat(*after, *[context] * self.feeds), weights

    def _weight(self, g: Graph, name: str) -> Value:
        return g.constant(self.weights[name], name)

    def _product(self, g: Graph, x: Value, weight: str) -> Value:
        return g.op("MatMul", x, g.constant(self.weights[weight].T, f"{weight}.T"))

    def _affine(self, g: Graph, x: Value, weight: str, bias: str) -> Value:
        return g.op("Add", self._product(g, x, weight), self._weight(g, bias))

    def _embed(self, g: Graph, table: str, ids: Value) -> Value:
        vectors = g.op("Gather", self._weight(g, f"{table}.weight"), ids)
        scale = math.sqrt(self.shape["embedding_size"])
        return g.op("Mul", vectors, scale) if self.shape["scale_embeddings"] else vectors

    def _normalized(self, g: Graph, x: Value) -> Value:
        if self.shape["norm"] == "none":
            return x
        mean = g.op("ReduceMean", g.op("Mul", x, x), axes=[-1])
        return g.op("Div", x, g.op("Sqrt", g.op("Add", mean, 1e-6)))

    def _joined(self, g: Graph, layer: int, x: Value, y: Value) -> Value:
        """A layer's output, from its input and its recurrence's output."""
        y = self._normalized(g, y)
        return g.op("Add", x, y) if self.shape["residual"] and layer >= 2 else y

    def _recur(self, g: Graph, layer: int, suffix: str, x: Value, lengths: Value) -> Value:
        """One direction of an encoder's layer, from [S, B, any] to [S, B, H]."""
        order = [0, 3, 1, 2] if self.is_lstm else [1, 0, 2]  # ONNX's gates are i o f g, and z r n.

        def reordered(parameter: str) -> Array:
            gates = np.split(self.weights[f"encoder.{layer}.{parameter}{suffix}"], len(order))
            return np.concatenate([gates[gate] for gate in order])[None]

        second_bias = np.zeros_like(reordered("bias"))
        if not self.is_lstm:
            second_bias[0, -self.hidden :] = self.weights[f"encoder.{layer}.bias_hn{suffix}"]
        outputs = g.op(
            "LSTM" if self.is_lstm else "GRU",
            x,
            reordered("weight_ih"),
            reordered("weight_hh"),
            np.concatenate([reordered("bias"), second_bias], axis=1),
            lengths,
            hidden_size=self.hidden,
            direction="reverse" if suffix else "forward",
            **({} if self.is_lstm else {"linear_before_reset": 1}),
        )
        return g.op("Squeeze", outputs, [1])

    def _products(self, g: Graph, name: str, x: Value, h: Value) -> tuple[Value, Value]:
        return (
            self._affine(g, x, f"{name}.weight_ih", f"{name}.bias"),
            self._product(g, h, f"{name}.weight_hh"),
        )

    def _lstm(self, g: Graph, name: str, x: Value, state: list[Value]) -> list[Value]:
        gates = g.op("Add", *self._products(g, name, x, state[0]))
        enter, keep, candidate, leave = g.split(gates, [self.hidden] * 4)
        cell = g.op(
            "Add",
            g.op("Mul", g.op("Sigmoid", keep), state[1]),
            g.op("Mul", g.op("Sigmoid", enter), g.op("Tanh", candidate)),
        )
        return [g.op("Mul", g.op("Sigmoid", leave), g.op("Tanh", cell)), cell]

    def _gru(self, g: Graph, name: str, x: Value, state: list[Value]) -> list[Value]:
        own, fed = (
            g.split(gates, [self.hidden] * 3) for gates in self._products(g, name, x, state[0])
        )
        reset, update = (g.op("Sigmoid", g.op("Add", own[i], fed[i])) for i in (0, 1))
        recalled = g.op("Mul", reset, g.op("Add", fed[2], self._weight(g, f"{name}.bias_hn")))
        candidate = g.op("Tanh", g.op("Add", own[2], recalled))
        return [g.op("Add", candidate, g.op("Mul", update, g.op("Sub", state[0], candidate)))]

    def _attend(self, g: Graph, query: Value, encoded: Encoded) -> tuple[Value, Value]:
        """The context [B, M], and the weights [B, S]."""
        if self.shape["attention"] != "general":
            query = self._affine(g, query, "attention.query.weight", "attention.query.bias")
        if self.shape["attention"] == "additive":
            sums = g.op("Add", encoded.keys, g.op("Unsqueeze", query, [1]))
            scores = self._product(g, g.op("Tanh", sums), "attention.score.weight")
        else:
            scores = g.op("MatMul", encoded.keys, g.op("Unsqueeze", query, [2]))
        scores = g.op("Where", encoded.padding, -math.inf, g.op("Squeeze", scores, [2]))
        weights = g.op("Softmax", scores, axis=-1)
        context = g.op("MatMul", g.op("Unsqueeze", weights, [1]), encoded.memory)
        return g.op("Squeeze", context, [1]), weights
