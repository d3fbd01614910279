"""Work that outlasts a request."""

import logging
import threading
from collections.abc import Callable

from edgeelm_runtime.errors import EdgeElmError, first_line


class Stopped(Exception):
    pass


class Job:
    """One piece of work at a time. A new one stops the old, at its next report."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._next: Callable[[Job], None] | None = None
        self._stopping = False
        self._doing, self._share, self._error = "", 0.0, ""

    def start(self, doing: str, work: Callable[["Job"], None]) -> None:
        with self._lock:
            self._next, self._stopping, self._doing, self._share = work, True, doing, 0
            if not self._thread:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._next, self._stopping = None, True

    def close(self) -> None:
        self.stop()
        if thread := self._thread:
            thread.join()

    def report(self, doing: str, share: float = 0) -> None:
        if self._stopping:
            raise Stopped
        self._doing, self._share = doing, min(share, 1)

    def state(self) -> dict[str, object]:
        with self._lock:
            return {"doing": self._doing, "share": self._share, "error": "" if self._doing else self._error}

    def _work(self) -> None:
        while True:
            with self._lock:
                work, self._next, self._stopping = self._next, None, False
                if not work:
                    self._thread, self._doing = None, ""
                    return
            self._error = ""
            try:
                work(self)
            except Stopped:
                pass
            except Exception as error:  # the page must learn of it, whatever it is
                self._error = first_line(error)
                if not isinstance(error, EdgeElmError | OSError):
                    logging.getLogger("edgeelm").exception("%s failed", self._doing)
