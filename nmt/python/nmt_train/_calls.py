"""Each call into the library runs on another thread, while the caller waits in Python.

So Ctrl-C arrives as usual, without a signal handler of ours, and the caller's floating-point mode
and OpenMP settings are never touched. A call whose device stalls is left behind, not the process.
"""

import atexit
import contextlib
import logging
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import Any, Generic, NoReturn, TypeVar

from . import _native

Result = TypeVar("Result")

logger = logging.getLogger("nmt_train")


class CallThread:
    """Runs jobs in order, and ends once this object is dropped and they are done."""

    def __init__(self) -> None:
        self._jobs = jobs = queue.SimpleQueue[Callable[[], None] | None]()

        def serve() -> None:
            while job := jobs.get():
                job()
                del job  # It may refer to this object's owner.

        threading.Thread(target=serve, name="nmt_train", daemon=True).start()
        weakref.finalize(self, jobs.put, None).atexit = False  # Exit handlers may still call.

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)


class Call(Generic[Result]):
    """Runs once. `stop` asks the work to return soon, and may be called many times."""

    def __init__(self, stop: Callable[[], None] | None = None) -> None:
        self.outcome: Future[Result] = Future()
        self.unfinished = False  # The library is still in the work, or stalled there.
        self._caller = threading.current_thread()
        self._stop = stop
        self._stopping = False
        self._callbacks: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._answered = threading.Semaphore(0)

    def run(self, work: Callable[[], Result], thread: CallThread | None = None) -> Result:
        """If the caller is interrupted, or a callback raises, the work is stopped first."""
        if sys.is_finalizing():
            raise RuntimeError("Python is shutting down; make this call earlier, or from atexit")
        try:
            (thread or CallThread()).submit(lambda: self._serve(work))
            while callback := self._callbacks.get():
                callback()
                self._answered.release()
        except BaseException:
            if not self.outcome.cancel() and self._stop:
                self.stop_and_wait()
            raise
        return self.outcome.result()

    def in_caller(self, callback: Callable[[], object]) -> None:
        """For the work: has the waiting thread run `callback`, and waits for that."""
        if not self._stopping:
            self._callbacks.put(callback)
            self._answered.acquire()

    def request_stop(self) -> None:
        self._stopping = True
        if self._stop:
            self._stop()
        self._answered.release()

    def stop_and_wait(self) -> None:
        while not self.outcome.done():
            self.request_stop()
            time.sleep(0.01)

    def settle(self, set_outcome: Callable[[Any], None], value: object) -> None:
        with contextlib.suppress(InvalidStateError):  # It was given up as stalled.
            set_outcome(value)
        self._callbacks.put(None)

    def _serve(self, work: Callable[[], Result]) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        self.unfinished = True
        _running[threading.get_ident()] = self
        # Work that ended during the interpreter's shutdown would abort it. The main thread's
        # calls, from exit handlers, hold that up.
        if _exiting.is_set() and self._caller is not threading.main_thread():
            work = _refuse
        outcome: tuple[Callable[[Any], None], object]
        try:
            outcome = self.outcome.set_result, work()
        except BaseException as error:
            outcome = self.outcome.set_exception, error
        del _running[threading.get_ident()]
        self.unfinished = False
        self.settle(*outcome)


_running: dict[int, Call[Any]] = {}  # by thread
_exiting = threading.Event()


def _refuse() -> NoReturn:
    raise SystemExit  # This ends the calling thread in silence.


def _log(line: str) -> None:
    logger.log(logging.WARNING if line.startswith(("warning:", "error:")) else logging.INFO, line)


def _give_up(cause: str) -> None:
    """Never returns, since the library would then end the process."""
    own = _running.get(threading.get_ident())
    # The watchdog of a GPU's start-up has a thread of its own, and cannot tell whose it is.
    for call in [own] if own else list(_running.values()):
        call.request_stop()
        call.settle(call.outcome.set_exception, RuntimeError(cause))
    threading.Event().wait()


@atexit.register
def _finish_calls() -> None:
    _exiting.set()
    for call in list(_running.values()):
        call.stop_and_wait()
    if any(call.unfinished for call in list(_running.values())):
        _native.skip_destructors_at_exit()


os.register_at_fork(after_in_child=_running.clear)
_native.set_handlers(_log, _give_up)
