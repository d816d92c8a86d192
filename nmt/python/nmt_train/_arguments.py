"""From Python's values to the words of the command line, which the library then checks."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import timedelta
from typing import TypeAlias

Scalar: TypeAlias = str | bool | int | float | timedelta | os.PathLike[str]
Value: TypeAlias = Scalar | Sequence[Scalar] | None  # None leaves the option out, if there is one.


def _word(name: str, value: object) -> bytes:
    if isinstance(value, str | bytes | os.PathLike):
        word = os.fsencode(value)
        return os.path.expanduser(word) if word.startswith(b"~/") else word  # noqa: PTH111
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s".encode()
    if isinstance(value, numbers.Real):
        return str(value).lower().encode()
    if callable(value):
        raise TypeError(f"{name} is a function, which only train's on_metrics can be")
    raise TypeError(
        f"{name} is {type(value).__name__}, but an option takes text, a number, a boolean, a path,"
        " a timedelta or a list of those"
    )


def option_words(options: Mapping[str, Value]) -> dict[str, list[bytes] | None]:
    words: dict[str, list[bytes] | None] = {}
    for name, given in options.items():
        to_plain = getattr(given, "tolist", None)  # NumPy's values have it.
        value = to_plain() if to_plain else given
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            words[name] = [_word(name, item) for item in value]
        else:
            words[name] = None if value is None else [_word(name, value)]
    return words


def encoded_lines(name: str, lines: Iterable[str]) -> list[bytes]:
    # Each of these could be iterated, but not as sentences in order.
    if isinstance(lines, str | bytes | Mapping | Set) or not isinstance(lines, Iterable):
        raise TypeError(
            f'{name} takes a list of strings, as in ["A dog runs."], not {type(lines).__name__}'
        )
    encoded = []
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"{name}[{index}] is {type(line).__name__}, not str")
        encoded.append(line.encode())
    return encoded
