import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._arguments import Value, option_words
from ._calls import DEFAULT_LOGGER, Call, log_to
from ._pairs import Pairs, with_pairs
from ._planning import Plan, plan_from


@dataclass(frozen=True)
class Run:
    """A saved run. It serves as the path of its folder, as in `Translator(run)`."""

    output_dir: Path
    step: int
    finished: bool
    """False if `time_limit` ended it. The same call then continues it."""

    def __fspath__(self) -> str:
        return str(self.output_dir)

    __str__ = __fspath__

    def __truediv__(self, name: str) -> Path:
        return self.output_dir / name


def train(
    *,
    train_pairs: Pairs | None = None,
    valid_pairs: Pairs | None = None,
    on_metrics: Callable[[dict[str, Any]], object] | None = None,
    logger: logging.Logger = DEFAULT_LOGGER,
    **options: Value,
) -> Run:
    """Start a run in `output_dir`, or continue the one that is there.

    The keywords are those of `nmt_train train`, `config` included. `on_metrics` gets each object of
    metrics.jsonl, on the calling thread, while training waits. On Ctrl-C, or if `on_metrics`
    raises, the run is saved before the exception goes on.

    `train_pairs` and `valid_pairs` take the place of files: pairs of strings, or records such as a
    Hugging Face data set's, whose sides `source_field` and `target_field` name.
    """
    if on_metrics is not None and not callable(on_metrics):
        raise TypeError(f"on_metrics takes a function, not {type(on_metrics).__name__}")
    if "dry_run" in options:
        raise ValueError("train has no option dry_run; call nmt_train.dry_run instead")
    with with_pairs(options, train=train_pairs, valid=valid_pairs) as all_options:
        trainer = _native.Trainer(option_words(all_options), False, log_to(logger))
        return _train(trainer, on_metrics, logger)


def _train(
    trainer: _native.Trainer,
    on_metrics: Callable[[dict[str, Any]], object] | None,
    logger: logging.Logger,
) -> Run:
    call = Call[tuple[int, bool]](trainer.request_stop)

    def report(event: str, step: int, set_name: str, values: dict[str, float]) -> None:
        line: dict[str, Any] = {"event": event, "step": step}
        if set_name:
            line["set"] = set_name
        line |= {name: value if math.isfinite(value) else None for name, value in values.items()}
        if on_metrics is not None:
            call.in_caller(lambda: on_metrics(line))

    try:
        step, finished = call.run(lambda: trainer.train(report))
    except BaseException as cause:
        if not call.outcome.done():
            logger.warning("the run is still being saved, in the background")
        elif not call.outcome.cancelled() and call.outcome.exception() not in (None, cause):
            call.outcome.result()  # A failure to save matters more than what asked for the save.
        raise
    return Run(Path(os.fsdecode(trainer.output_dir())), step, finished)


def dry_run(
    *,
    train_pairs: Pairs | None = None,
    valid_pairs: Pairs | None = None,
    logger: logging.Logger = DEFAULT_LOGGER,
    **options: Value,
) -> Plan:
    """Check the data and plan the run that `train` would make, for `hardware` if given."""
    with with_pairs(options, train=train_pairs, valid=valid_pairs) as all_options:
        trainer = _native.Trainer(option_words(all_options), True, log_to(logger))
        return Call[Plan]().run(lambda: plan_from(trainer.dry_run()))
