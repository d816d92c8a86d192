"""Translates standard input, a sentence a line, with only ONNX Runtime and SentencePiece.

python -m nmt_train.onnx runs/en-de en-de-onnx
python examples/onnx_translate.py en-de-onnx < test.en
"""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

import onnxruntime
import sentencepiece

UNKNOWN, END = 1, 3

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
if not all((folder / name).exists() for name in ("greedy.onnx", "sentencepiece.model")):
    sys.exit(f"error: {folder} is not the ONNX export of a model of subwords")
session = onnxruntime.InferenceSession(folder / "greedy.onnx")
pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.model"))
tokens = json.loads((folder / "tokens.json").read_text(encoding="utf-8"))
ids = {token: index for index, token in enumerate(tokens["source"])}

for line in sys.stdin.buffer:
    text = " ".join(unicodedata.normalize("NFC", line.decode("utf-8-sig")).split())
    source = [ids.get(piece, UNKNOWN) for piece in pieces.encode(text, out_type=str)]
    (target,) = session.run(["target"], {"source": [[*source, END]]})
    words = "".join(tokens["target"][index] for index in target[0][:-1])
    print(words.replace("\u2581", " ").strip())
