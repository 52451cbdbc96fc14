"""How many cores this process may use, and how many of those other processes leave free."""

import contextlib
import math
import os
import time
from pathlib import Path

MOST_THREADS = 8  # for one batch: a step's ops are small, so more would only wait for one another
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CPU_TIMES = Path("/proc/stat")
_SAMPLE_SECONDS = 0.2  # Linux counts time in hundredths, so a shorter sample is mostly noise.


def usable_cores() -> int:
    """Returns `OMP_NUM_THREADS`, or else the cores that the affinity and any CPU quota allow."""
    return _asked() or math.ceil(min(len(_own_cores()), _quota()))


def cpu_threads() -> int:
    """Returns the number of threads for one batch that has the usable cores to itself."""
    return min(usable_cores(), MOST_THREADS)


def _asked() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else 0


def _own_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _quota() -> float:
    """Returns the tightest CPU quota, in cores, of this process's control group and those above it.
    That is how containers are limited; their affinity still lists every core of the host."""
    quotas = [math.inf]
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text(errors="replace").splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:  # version 2
                    quotas.append(_ratio(_CGROUPS / folder, "cpu.max"))
                elif "cpu" in controllers.split(","):
                    names = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
                    quotas.append(_ratio(_CGROUPS / "cpu" / folder, *names))
    return min(quotas)


def _ratio(folder: Path, *names: str) -> float:
    """Reads a quota and its period from these files. A quota of "max" or -1 means no limit."""
    try:
        quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
    except (OSError, ValueError):
        return math.inf
    return quota / period if quota > 0 else math.inf


class Cores:
    """Watches what other processes take of our cores. Outside Linux it sees nothing of them."""

    def __init__(self) -> None:
        self._last = time.monotonic(), _others_seconds()
        self._free = usable_cores()

    def free(self) -> int:
        """Returns `OMP_NUM_THREADS`, or else the usable cores that others have lately left."""
        if asked := _asked():
            return asked
        (then, before), now = self._last, time.monotonic()
        if now - then >= _SAMPLE_SECONDS:
            seconds = _others_seconds()
            taken = round((seconds - before) / (now - then))
            self._last, self._free = (now, seconds), min(usable_cores(), len(_own_cores()) - taken)
        return self._free


def _others_seconds() -> float:
    """Returns the CPU time that other processes have had on our cores, from an arbitrary start.
    Those with a low priority do not count, since they make way for us."""
    names, seconds = {f"cpu{number}" for number in _own_cores()}, 0.0
    with contextlib.suppress(OSError):
        for name, *ticks in map(str.split, _CPU_TIMES.read_text().splitlines()):
            if name in names:
                user, _nice, system = map(int, ticks[:3])
                seconds += (user + system) / os.sysconf("SC_CLK_TCK")
    return seconds - time.process_time()
