"""What is at hand: the package's recipes and data, the user's cache folder, the cores and memory."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def resource(folder: str) -> Path:
    """`recipes` or `data`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_folder() -> Path:
    """`wfst-asr` in XDG_CACHE_HOME, or else in the system's usual place."""
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")  # noqa: PTH111
    return (given if given.is_absolute() else Path(usual)) / "wfst-asr"


def usable_cores() -> int:
    """The cores that this process may run on, but no more than its container's CPU quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the lowest limit on this process's Linux control group and those above it, or infinity."""
    folders = []
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # Version 2 names no controllers.
                mount, own = root / "sys/fs/cgroup" / ("cpu" if controllers else ""), Path(group.lstrip("/"))
                folders += [mount / each for each in (own, *own.parents)]
    quota = math.inf
    for folder in folders:
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(
                OSError, ValueError
            ):  # Without a limit, version 2 says "max" and version 1 says -1.
                allowed, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota


def keep_freed_memory() -> None:
    """Tell glibc to keep large blocks that are freed, or a network's layers would fault them in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TOP_PAD, 1 << 26)  # This keeps a thread's heaps too.
