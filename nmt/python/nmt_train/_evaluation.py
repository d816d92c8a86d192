import json
import logging
import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any, TypeAlias

from . import _native
from ._arguments import Value, encoded_lines, option_words
from ._calls import DEFAULT_LOGGER, Call, log_to

Text: TypeAlias = Iterable[str] | str | os.PathLike[str]  # lines, or their file


def _text(name: str, text: Text) -> bytes | tuple[str, list[bytes]]:
    if isinstance(text, str | os.PathLike):
        return os.fsencode(Path(text).expanduser())
    return name, [line.rstrip(b"\r\n") for line in encoded_lines(name, text)]


def _reference_sets(references: Any) -> list[Text]:
    if isinstance(references, str | os.PathLike | Mapping | Set) or not isinstance(
        references, Iterable
    ):
        return [references]
    items = list(references)
    return [items] if not items or isinstance(items[0], str) else items


def evaluate(
    hypotheses: Text,
    references: Text | Iterable[Iterable[str] | os.PathLike[str]],
    *,
    baseline: Text | None = None,
    logger: logging.Logger = DEFAULT_LOGGER,
    **options: Value,
) -> dict[str, Any]:
    """The object that `nmt_train evaluate --json` prints, with `bleu`, `chrf` and the rest.

    Each text is a list of lines, or a file's path. Several references are a list of such lists or
    of `Path`s, each as long as `hypotheses`. The keywords are `bleu_tokenizer`, `lowercase`,
    `bpe_marker` and the files' `encoding`.
    """
    own = _text("hypotheses", hypotheses)
    sets = _reference_sets(references)
    texts = [
        _text("references" if len(sets) == 1 else f"references[{i}]", text)
        for i, text in enumerate(sets)
    ]
    other = None if baseline is None else _text("baseline", baseline)
    words, log = option_words(options), log_to(logger)
    scores: dict[str, Any] = json.loads(
        Call[str]().run(lambda: _native.evaluate(words, own, texts, other, log))
    )
    return scores
