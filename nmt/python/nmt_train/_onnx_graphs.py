"""The three graphs of an export. docs/onnx.md names their inputs and outputs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._onnx_builder import BOOL, DOUBLE, FLOAT, INT64, Graph, Shape, Value
from ._onnx_network import END, PAD, START, Encoded, Network


def _encoded_ports(network: Network) -> list[tuple[str, int, Shape]]:
    return [
        ("memory", FLOAT, ["batch", "S", network.memory_size]),
        ("keys", FLOAT, ["batch", "S", network.hidden]),
        ("padding", BOOL, ["batch", "S"]),
    ]


def encoder_graph(network: Network) -> Graph:
    g = Graph()
    source = g.input("source", INT64, ["batch", "S"])
    encoded, _ = network.encode(g, source)
    for value, (name, kind, shape) in zip(encoded, _encoded_ports(network), strict=True):
        g.output(name, value, kind, shape)
    g.output("state", network.first_state(g, source), FLOAT, ["batch", sum(network.state_widths)])
    return g


def decoder_graph(network: Network) -> Graph:
    g = Graph()
    state_shape: Shape = ["batch", sum(network.state_widths)]
    token, state = g.input("token", INT64, ["batch"]), g.input("state", FLOAT, state_shape)
    encoded = Encoded(*(g.input(*port) for port in _encoded_ports(network)))
    logits, next_state, weights = network.step(g, token, state, encoded)
    vocabulary = network.shape["target_vocab_size"]
    g.output("log_probabilities", g.op("LogSoftmax", logits, axis=-1), FLOAT, ["batch", vocabulary])
    g.output("next_state", next_state, FLOAT, state_shape)
    g.output("attention", weights, FLOAT, ["batch", "S"])
    return g


def _output_limits(g: Graph, lengths: Value, config: Mapping[str, Any]) -> Value:
    """[B, 1], without </s>; as SearchOptions::longest_output. An empty source gets nothing."""
    words = g.op("Unsqueeze", g.op("Sub", lengths, 1), [1])
    ratio, longest = config.get("length_ratio", 0), config.get("longest_target", 0)
    scaled = g.op("Mul", g.op("Cast", words, to=DOUBLE), np.float64(1.25 * ratio))
    learnt = g.op("Cast", g.op("Ceil", g.op("Min", scaled, np.float64(2 * longest))), to=INT64)
    usual = g.op("Add", g.op("Max", g.op("Mul", words, 2), learnt), 10)
    decoding = config["decoding"]
    limit = decoding.get("max-output-length") or g.op("Max", usual, decoding.get("min-length", 0))
    return g.op("Where", g.op("Equal", words, 0), 0, limit)


def _without_repeats(g: Graph, logits: Value, history: Value, n: int) -> Value:
    """Blocks each token that has followed the last n - 1 before. `history` starts with n pads."""

    def columns(first: int, end: int | None) -> Value:
        return g.op("Slice", history, [first], [2**62 if end is None else end], [1])

    followers = columns(n - 1, None)
    for k in range(1 - n, 0):
        matches = g.op("Equal", columns(n - 1 + k, k), columns(k, k + 1 or None))
        followers = g.op("Where", matches, followers, PAD)
    nothing = g.op("Expand", -math.inf, g.op("Shape", followers))
    return g.op("ScatterElements", logits, followers, nothing, axis=1, reduction="add")


def greedy_graph(network: Network, config: Mapping[str, Any]) -> Graph:
    """With the model's own limits on lengths and repeats."""
    g = Graph()
    source = g.input("source", INT64, ["batch", "S"])
    encoded, lengths = network.encode(g, source)
    limits = _output_limits(g, lengths, config)
    ngram, shortest = (
        config["decoding"].get(name, 0) for name in ("no-repeat-ngram", "min-length")
    )

    # What passes from step to step. The history starts with `ngram` pads.
    carried: list[tuple[str, int, Shape]] = [
        ("token", INT64, ["batch", 1]),
        ("ended", BOOL, ["batch", 1]),
        ("state", FLOAT, ["batch", sum(network.state_widths)]),
        ("history", INT64, ["batch", None]),
    ]
    body = g.body()
    time = body.input("time", INT64, [])
    body.input("goes_on", BOOL, [])
    token, ended, state, history = (body.input(*port) for port in carried)
    logits, state, _ = network.step(body, body.op("Squeeze", token, [1]), state, encoded)
    if ngram:
        logits = _without_repeats(body, logits, history, ngram)
    blocked: Any = np.zeros(network.shape["target_vocab_size"], np.float32)
    blocked[[PAD, START]] = -math.inf
    if shortest:  # Not minus infinity, since a row with no other way to go on ends.
        too_short = np.where(np.arange(len(blocked)) == END, np.float32(-1e30), blocked)
        blocked = body.op("Where", body.op("Less", time, shortest), too_short, blocked)
    best = body.op("ArgMax", body.op("Add", logits, blocked), axis=1)
    token = body.op("Where", ended, PAD, body.op("Where", body.op("Less", time, limits), best, END))
    ended = body.op("Or", ended, body.op("Equal", token, END))
    all_ended = body.op("ReduceMin", body.op("Cast", ended, to=INT64), keepdims=0)
    body.output("next_goes_on", body.op("Equal", all_ended, 0), BOOL, [])
    results = [token, ended, state, body.concat(history, token)]
    for value, (name, kind, shape) in zip(results, carried, strict=True):
        body.output(f"next_{name}", value, kind, shape)

    batch = g.op("Shape", source, end=1)
    *_, history = g.ops(
        "Loop",
        len(carried),
        "",
        np.bool_(True),
        g.filled(batch, 1, np.int64(START)),
        g.filled(batch, 1, np.bool_(False)),
        network.first_state(g, source),
        g.filled(batch, ngram, np.int64(PAD)),
        body=body.proto("step"),
    )
    g.output("target", g.op("Slice", history, [ngram], [2**62], [1]), INT64, ["batch", "T"])
    return g
