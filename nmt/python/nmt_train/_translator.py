import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._arguments import Value, encoded_lines, option_words
from ._calls import DEFAULT_LOGGER, Call, CallThread, Result, log_to

Prefixes: TypeAlias = Iterable[str] | None


class _Scored(NamedTuple):
    text: str
    score: float
    """The log-probability, after the length penalty."""


class Translation(_Scored):
    """A pair of text and score, with the details as attributes."""

    tokens: Sequence[str] = ()
    """As the model wrote them, with each sentence's </s>."""
    token_scores: Sequence[float] = ()
    """Their natural-log probabilities."""
    alignment: str = ""
    """Of the source's words with the text's, from 0, as in "0-0 2-1"."""
    truncated: bool = False
    """Whether a limit on lengths cut the source or the text."""


class Translator:
    """A trained model, or an ensemble, loaded onto its devices.

    `model` is a checkpoint or a run folder, and the keywords are those of `nmt_train translate`.
    A method's keywords hold for that call alone, and may be any but the model's and the devices'.
    Several threads may share one Translator: their calls take turns.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        logger: logging.Logger = DEFAULT_LOGGER,
        **options: Value,
    ) -> None:
        words, log = option_words({"model": model, **options}), log_to(logger)
        self._native = Call[_native.Translator]().run(lambda: _native.Translator(words, log))
        self._thread = CallThread()  # Starting one for each call would add a tenth to a short one.
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._latest: Call[Any] = Call()
        self.translate([])

    def translate(
        self, sources: Iterable[str], *, target_prefixes: Prefixes = None, **options: Value
    ) -> list[str]:
        """The best translation of each source, in order, starting with its prefix if given."""
        return [found[0].text for found in self._search(sources, target_prefixes, False, options)]

    def search(
        self, sources: Iterable[str], *, target_prefixes: Prefixes = None, **options: Value
    ) -> list[list[Translation]]:
        """Up to `n_best` translations of each source with their details, the best first."""
        return self._search(sources, target_prefixes, True, options)

    def reply(self, turns: Iterable[str], **options: Value) -> str:
        """A dialogue model's next turn in this conversation. No history is kept."""
        lines = encoded_lines("turns", turns)
        return self._call(options, lambda: self._native.reply(lines))[0][0]

    def score(
        self, sources: Iterable[str], targets: Iterable[str], **options: Value
    ) -> list[float]:
        """Each target's natural-log probability given its source, </s> included."""
        pairs = encoded_lines("sources", sources), encoded_lines("targets", targets)
        return self._call(options, lambda: self._native.score(*pairs))

    def _search(
        self, sources: Iterable[str], prefixes: Prefixes, align: bool, options: dict[str, Value]
    ) -> list[list[Translation]]:
        lines = encoded_lines("sources", sources)
        starts = [] if prefixes is None else encoded_lines("target_prefixes", prefixes)
        results: list[list[Translation]] = []
        for found in self._call(options, lambda: self._native.search(lines, starts, align)):
            results.append([])
            for text, score, tokens, token_scores, alignment, truncated in found:
                one = Translation(text, score)
                one.tokens, one.token_scores = tokens, token_scores
                one.alignment, one.truncated = alignment, truncated
                results[-1].append(one)
        return results

    def _call(self, options: dict[str, Value], method: Callable[[], Result]) -> Result:
        words = option_words(options)
        if os.getpid() != self._process:
            raise RuntimeError("a Translator does not survive a fork; make one in each process")

        def work() -> Result:
            self._native.set_options(words)
            return method()

        with self._lock:
            if self._latest.outcome.running():
                raise RuntimeError("an earlier call has not ended; wait, or make a new Translator")
            call: Call[Result] = Call(self._native.request_stop)
            self._latest = call
            return call.run(work, self._thread)
