import html
import json
import logging
from typing import Any

from . import _native
from ._arguments import Value, option_words
from ._calls import DEFAULT_LOGGER, Call, log_to


class Plan(dict[str, Any]):
    """The object that `nmt_train plan --json` prints. A notebook shows its report and timeline."""

    text: str
    """The report that `nmt_train plan` prints."""
    svg: str
    """The predicted step, with a row for each device."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>{self.svg}"


def plan_from(report: tuple[str, str, str]) -> Plan:
    fields, text, svg = report
    result = Plan(json.loads(fields or "{}"))  # Under MPI, only the first process has a report.
    result.text, result.svg = text, svg
    return result


def plan(*, logger: logging.Logger = DEFAULT_LOGGER, **options: Value) -> Plan:
    """Place a model on present or described hardware, and predict its memory and speed.

    The keywords are those of `nmt_train plan`, as in `plan(hardware="8xh100", hidden_size=1024)`.
    It needs neither data nor a GPU, and raises MemoryError if the model cannot fit.
    """
    words, log = option_words(options), log_to(logger)
    return Call[Plan]().run(lambda: plan_from(_native.plan(words, log)))
