"""Each call into the library runs on another thread, while the caller waits in Python.

So Ctrl-C arrives as usual, without a signal handler of ours.
"""

import atexit
import logging
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, NoReturn, TypeVar

Result = TypeVar("Result")

DEFAULT_LOGGER = logging.getLogger("nmt_train")


def log_to(logger: logging.Logger) -> Callable[[bool, str], None]:
    if not isinstance(logger, logging.Logger | logging.LoggerAdapter):
        raise TypeError(f"logger takes a logging.Logger, not {type(logger).__name__}")
    return lambda warns, line: logger.log(logging.WARNING if warns else logging.INFO, line)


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

    def _serve(self, work: Callable[[], Result]) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        _running[threading.get_ident()] = self
        # Work that ended during the interpreter's shutdown would abort it. The main thread's
        # calls, from exit handlers, hold that up.
        if _exiting.is_set() and self._caller is not threading.main_thread():
            work = _refuse
        try:
            self.outcome.set_result(work())
        except BaseException as error:
            self.outcome.set_exception(error)
        del _running[threading.get_ident()]
        self._callbacks.put(None)


_running: dict[int, Call[Any]] = {}  # by thread
_exiting = threading.Event()


def _refuse() -> NoReturn:
    raise SystemExit  # This ends the calling thread in silence.


@atexit.register
def _finish_calls() -> None:
    _exiting.set()
    for call in list(_running.values()):
        call.stop_and_wait()


os.register_at_fork(after_in_child=_running.clear)
