"""Write a model as ONNX graphs, with its tokenizer: python -m nmt_train.onnx MODEL FOLDER"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from . import _native
from ._export import export

try:
    from safetensors.numpy import load_file

    from ._onnx_builder import Graph
    from ._onnx_graphs import decoder_graph, encoder_graph, greedy_graph
    from ._onnx_network import Network
except ModuleNotFoundError as missing:
    _cure = f"writing ONNX needs {missing.name}; run: pip install 'nmt_train[onnx]'"
    if __name__ == "__main__":
        sys.exit(f"error: {_cure}")
    raise ModuleNotFoundError(_cure, name=missing.name) from None

MOST_BYTES_INSIDE = 1 << 30  # One ONNX file cannot pass 2 GiB.


def _save(graph: Graph, path: Path) -> None:
    if sum(array.nbytes for array in graph.constants.values()) <= MOST_BYTES_INSIDE:
        model = graph.model(path.stem)
    else:
        with path.with_suffix(".data").open("wb") as weights_file:
            model = graph.model(path.stem, weights_file)
    path.write_bytes(model.SerializeToString())


def export_onnx(model: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Path:
    """`model` is a checkpoint, a run or an export, and `folder` a new or an empty one."""
    output = Path(folder).expanduser()
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise ValueError(f"{output} is in use, and export overwrites nothing; name a new folder")
    beside = output if output.exists() else output.parent  # so that files move by renaming
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".onnx-", dir=beside) as scratch:
        # An ordinary export checks the model, and gives it the newest format in fp32.
        staged = export(model, output_dir=Path(scratch, "model"))
        config = json.loads((staged / "config.json").read_text(encoding="utf-8"))
        network = Network(config["model"], load_file(staged / "model.safetensors"))
        source, target = _native.tokens(os.fsencode(staged))
        (staged / "model.safetensors").unlink()
        tokens = json.dumps({"source": source, "target": target}, ensure_ascii=False, indent=0)
        (staged / "tokens.json").write_text(tokens + "\n", encoding="utf-8")
        _save(encoder_graph(network), staged / "encoder.onnx")
        _save(decoder_graph(network), staged / "decoder.onnx")
        _save(greedy_graph(network, config), staged / "greedy.onnx")
        output.mkdir(exist_ok=True)
        for file in staged.iterdir():
            file.rename(output / file.name)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m nmt_train.onnx", description=__doc__)
    parser.add_argument("model", help="a checkpoint, a run or an export")
    parser.add_argument("folder", help="a new folder for the graphs and the tokenizer")
    arguments = parser.parse_args()
    try:
        print(f"wrote {export_onnx(arguments.model, arguments.folder)}", file=sys.stderr)
    except (ValueError, OSError, RuntimeError) as error:
        parser.exit(2 if isinstance(error, ValueError) else 1, f"error: {error}\n")


if __name__ == "__main__":
    main()
