import logging
import os
from collections.abc import Sequence
from pathlib import Path

from . import _native
from ._arguments import Value, option_words
from ._calls import DEFAULT_LOGGER, Call, log_to


def export(
    model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    output_dir: str | os.PathLike[str],
    *,
    logger: logging.Logger = DEFAULT_LOGGER,
    **options: Value,
) -> Path:
    """Write a model without its optimiser's state, or the average of several, to a new folder.

    The keywords are those of `nmt_train export`: `last` and `precision`.
    """
    words, log = option_words({"model": model, "output_dir": output_dir, **options}), log_to(logger)
    Call[None]().run(lambda: _native.export(words, log))
    return Path(output_dir).expanduser()
