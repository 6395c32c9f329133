"""Runs a call in a child under a cap on memory, or under a stream of signals. Linux only."""

import os
import re
import resource
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

DONE, REFUSED, FAILED = 0, 3, 4


def memory(name: str) -> int:
    """Bytes of this process: ``VmSize`` of address space, ``VmRSS`` resident, ``VmHWM`` at most."""
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def cap(more: int | None) -> None:
    """Lets this process take ``more`` bytes of address space, or with ``None`` any amount."""
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(
        resource.RLIMIT_AS, (hard if more is None else memory("VmSize") + more, hard)
    )


def free_heap() -> list[Any]:
    """Takes the memory that the C library holds free, which a cap would not count."""
    taken = []
    cap(0)
    for size in 1 << 22, 1 << 18:
        with suppress(MemoryError):
            while True:
                taken.append(np.empty(size, np.uint8))
    cap(None)
    return taken


def in_child(call: Callable[[], Any], more: int | None = None) -> int:
    """How ``call`` ends in a forked child: ``DONE``, ``REFUSED`` by a MemoryError, ``FAILED`` by
    another exception, or the exit code of a child that died."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = FAILED
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(600)
        _taken = more is not None and free_heap()
        cap(more)
        try:
            call()
        finally:
            cap(None)
        code = DONE
    except MemoryError:
        code = REFUSED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def sweep(call: Callable[[], Any], step: int) -> list[int]:
    """The endings under caps that rise by ``step`` bytes, until the call is done."""
    endings = [in_child(call, 0)]
    while endings[-1] == REFUSED:
        endings.append(in_child(call, len(endings) * step))
    return endings


def longest_wait(call: Callable[[], Any], seconds: float) -> float:
    """The longest that a signal waits for its handler while ``call`` runs, again and again.

    After ``seconds`` the handler raises KeyboardInterrupt, which must come out of the call. Time is
    this thread's CPU time, which a busy machine does not stretch.
    """
    moments = [time.thread_time()]

    def handle(*_: Any) -> None:
        moments.append(time.thread_time())
        if moments[-1] - moments[0] > seconds:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        while moments[-1] - moments[0] <= seconds:
            call()
        raise AssertionError("the call swallowed a KeyboardInterrupt")
    except KeyboardInterrupt:
        return float(np.diff([*moments, time.thread_time()]).max())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
