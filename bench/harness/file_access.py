"""Detects reads of source files with inotify. A process's I/O counters would include its reads of the ledger."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

IN_ACCESS, IN_ISDIR = 0x1, 0x40000000
EVENT_HEADER = struct.Struct("iIII")  # Watch descriptor, mask, cookie and name length.


class ReadMonitor:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def count_read_files(self) -> int:
        """Returns the number of files read since the last call; a lower bound if the event queue overflowed."""
        files: set[tuple[int, bytes]] = set()
        while True:
            try:
                events = os.read(self._descriptor, 1 << 20)
            except BlockingIOError:
                return len(files)
            offset = 0
            while offset < len(events):
                watch, mask, _, name_length = EVENT_HEADER.unpack_from(events, offset)
                offset += EVENT_HEADER.size + name_length
                if not mask & IN_ISDIR:  # An overflow event counts as a file, so 0 is exact.
                    files.add((watch, events[offset - name_length : offset]))


def _check_system_call(result: int) -> int:
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, f"inotify: {os.strerror(error_number)}")
    return result


@contextmanager
def monitor_reads(root: Path) -> Iterator[ReadMonitor]:
    """Monitors root and its existing subdirectories."""
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = _check_system_call(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    try:
        for directory, _, _ in root.walk():
            _check_system_call(libc.inotify_add_watch(descriptor, bytes(directory), IN_ACCESS))
        yield ReadMonitor(descriptor)
    finally:
        os.close(descriptor)
