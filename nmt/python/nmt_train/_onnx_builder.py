"""A small way to write ONNX graphs. A value is its name."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

OPSET = 17
IR_VERSION = 8  # that of the opset, so that older runtimes load the files

Array: TypeAlias = Any  # NumPy's
Value: TypeAlias = str
Operand: TypeAlias = Value | int | float | Sequence[int] | Array  # The rest become constants.
Shape: TypeAlias = Sequence[int | str | None]  # None: a size that changes

FLOAT, DOUBLE, BOOL = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL
INT32, INT64 = TensorProto.INT32, TensorProto.INT64


@dataclass
class Graph:
    """A loop's body shares its model's constants and names."""

    constants: dict[Value, Array] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=itertools.count)
    nodes: list[NodeProto] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)

    def body(self) -> "Graph":
        return Graph(self.constants, self.numbers)

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: Value, kind: int, shape: Shape) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant(self, operand: Operand, name: str = "") -> Value:
        if isinstance(operand, str):
            return operand
        name = name or f"constant_{next(self.numbers)}"
        self.constants[name] = np.asarray(operand, np.float32 if type(operand) is float else None)
        return name

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, results: int, *operands: Operand, **attributes: Any) -> list[Value]:
        names = [f"{kind}_{next(self.numbers)}" for _ in range(results)]
        inputs = [self.constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, names, names[0], **attributes))
        return names

    def split(self, value: Value, widths: Sequence[int]) -> list[Value]:
        return self.ops("Split", len(widths), value, widths, axis=-1)

    def concat(self, *values: Value) -> Value:
        return self.op("Concat", *values, axis=-1)

    def filled(self, batch: Value, width: int, element: Array) -> Value:
        """[batch, width]; `batch` is a shape of one dimension."""
        shape = self.op("Concat", batch, [width], axis=0)
        return self.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([element])))

    def proto(self, name: str) -> Any:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs)

    def model(self, name: str, weights_file: Any = None) -> ModelProto:
        """With `weights_file`, an open file beside the model's, the matrices go there."""
        graph = self.proto(name)
        for key, array in self.constants.items():
            if weights_file is None or array.ndim < 2:
                graph.initializer.append(numpy_helper.from_array(array, key))
                continue
            tensor = graph.initializer.add(
                name=key, data_type=FLOAT, dims=array.shape, data_location=TensorProto.EXTERNAL
            )
            weights_file.write(bytes(-weights_file.tell() % 4096))  # so that it can be mapped
            place = {
                "location": f"{name}.data",
                "offset": weights_file.tell(),
                "length": array.nbytes,
            }
            for entry, value in place.items():
                tensor.external_data.add(key=entry, value=str(value))
            weights_file.write(array.tobytes())
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="nmt_train",
        )
