"""Translates standard input, a sentence a line, with only ONNX Runtime and SentencePiece.

python -m nmt_train.onnx runs/en-de en-de-onnx
python examples/onnx_translate.py en-de-onnx < test.en
"""

import json
import sys
import unicodedata
from pathlib import Path

import onnxruntime
import sentencepiece

UNKNOWN, END = 1, 3

folder = Path(sys.argv[1])
session = onnxruntime.InferenceSession(folder / "greedy.onnx")
pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.model"))
tokens = json.loads((folder / "tokens.json").read_text(encoding="utf-8"))
ids = {token: index for index, token in enumerate(tokens["source"])}

for line in sys.stdin:
    text = " ".join(unicodedata.normalize("NFC", line).split())
    source = [ids.get(piece, UNKNOWN) for piece in pieces.encode(text, out_type=str)]
    (target,) = session.run(["target"], {"source": [[*source, END]]})
    words = "".join(tokens["target"][index] for index in target[0][:-1])
    print(words.replace("\u2581", " ").strip())
