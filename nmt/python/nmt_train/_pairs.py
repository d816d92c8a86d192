"""Pairs in memory, which the library reads from a temporary file of JSON Lines."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, TypeAlias

from ._arguments import Value

Pairs: TypeAlias = Iterable[Sequence[str] | Mapping[str, Any]]


def _record(name: str, pair: object, options: Mapping[str, Value]) -> Mapping[str, Any]:
    if isinstance(pair, Mapping):
        return pair
    sides = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str | Set) else []
    if len(sides) != 2 or not all(isinstance(side, str) for side in sides):
        raise TypeError(f"{name} is neither two strings nor a record: {pair!r:.80}")
    if options.get("source_field") or options.get("target_field"):
        raise ValueError(f"{name} has no fields; leave out source_field and target_field")
    return {"source": sides[0], "target": sides[1]}


@contextlib.contextmanager
def with_pairs(
    options: Mapping[str, Value], **by_role: Pairs | None
) -> Iterator[Mapping[str, Value]]:
    """The options, with a file for each role's pairs while the context lasts."""
    given = {role: pairs for role, pairs in by_role.items() if pairs is not None}
    if not given:
        yield options
        return
    with tempfile.TemporaryDirectory(prefix="nmt_train-") as folder:
        files: dict[str, Value] = {}
        for role, pairs in given.items():
            name = f"{role}_pairs"
            if isinstance(pairs, str | bytes | os.PathLike | Mapping | Set):
                raise TypeError(
                    f"{name} takes a list of pairs or one split of a data set, not"
                    f" {type(pairs).__name__}"
                )
            for kind in ("source", "target", "tsv", "jsonl", "dialogues"):
                if options.get(f"{role}_{kind}") is not None:
                    raise ValueError(f"give either {name} or {role}_{kind}, not both")
            files[f"{role}_jsonl"] = path = Path(folder, name)
            with path.open("w", encoding="utf-8") as file:
                for index, pair in enumerate(pairs):
                    record = dict(_record(f"{name}[{index}]", pair, options))
                    file.write(json.dumps(record, default=lambda _: None) + "\n")
            if path.stat().st_size == 0:
                raise ValueError(f"{name} is empty; an iterator gives its pairs only once")
        try:
            yield {**options, **files}
        except ValueError as error:  # The caller knows each file by its keyword.
            if folder not in str(error):
                raise
            raise ValueError(str(error).replace(folder + os.sep, "")) from None
