"""Keeps the hypervisor's cost of memory out of a measurement.

A virtual machine may hand its free memory back to the host within a second or two, and a page's next use then costs
several times what any broker spends on the bytes in it. So memory is touched beforehand, held, and freed only as fast
as the machine uses it up: the kernel gives out first what was freed last.
"""

import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

STEP_BYTES = 4 << 20
HEAD_START_BYTES = 64 << 20
CHECK_SECONDS = 0.01


@contextmanager
def warm_pages(megabytes: int) -> Iterator[None]:
    size = (megabytes << 20) // STEP_BYTES * STEP_BYTES
    if not size:
        yield
        return
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as pages:
        if hasattr(mmap, "MADV_HUGEPAGE"):
            pages.madvise(mmap.MADV_HUGEPAGE)
        for at in range(0, size, mmap.PAGESIZE):
            pages[at] = 1
        is_over, level = threading.Event(), psutil.virtual_memory().free + HEAD_START_BYTES

        def keep_level() -> None:
            freed = 0
            while freed < size:
                steps = (level - psutil.virtual_memory().free) // STEP_BYTES
                if (length := min(steps * STEP_BYTES, HEAD_START_BYTES, size - freed)) > 0:
                    pages.madvise(mmap.MADV_DONTNEED, freed, length)
                    freed += length
                if is_over.wait(CHECK_SECONDS):
                    return

        keeper = threading.Thread(target=keep_level)
        keeper.start()
        try:
            yield
        finally:
            is_over.set()
            keeper.join()
