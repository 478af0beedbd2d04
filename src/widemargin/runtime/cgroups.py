"""The limits of Linux's control groups, versions 1 and 2. A group is also bound by those above it."""

import math
import re
from pathlib import Path, PurePosixPath

# Version 1 writes "no limit" as the last page below 2⁶³.
_UNLIMITED_FROM = 2**62
# Past `memory.high` a process is not killed, but it is slowed almost to a stop.
_MEMORY_LIMITS = "memory.max", "memory.high", "memory.limit_in_bytes"


class ControlGroups:
    """The groups that this process is in. `root` holds `proc` and `sys`. Where it has neither, there is no limit."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._memory_limits = {
            folder: limit for folder in self._folders("memory") if (limit := _memory_limit(folder)) < _UNLIMITED_FROM
        }
        self.memory_limit = min(self._memory_limits.values(), default=math.inf)
        self.cores = min(map(_cpu_quota, self._folders("cpu")), default=math.inf)

    def spare_memory(self) -> float:
        """The bytes that can be taken now before one of the groups is full."""
        return min((limit - _memory_in_use(folder) for folder, limit in self._memory_limits.items()), default=math.inf)

    def _folders(self, controller: str) -> list[Path]:
        """The process's own group for a controller, and those above it that are in view."""
        groups = {}
        for line in _text(self._root / "proc/self/cgroup").splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            if not controllers or controller in controllers.split(","):
                groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
        folders = []
        for line in _text(self._root / "proc/self/mountinfo").splitlines():
            mount = line.split(" ")
            kind, *details = line.partition(" - ")[2].split(" ")
            if kind not in groups or (kind == "cgroup" and controller not in details[-1].split(",")):
                continue
            # A container mounts only its own part of the tree.
            mounted, top = _unescaped(mount[3]), self._root / _unescaped(mount[4]).lstrip("/")
            below = groups[kind].relative_to(mounted).parts if groups[kind].is_relative_to(mounted) else ()
            folders += [top.joinpath(*below[:depth]) for depth in range(len(below) + 1)]
        return folders


def _unescaped(path: str) -> str:
    """The table of mounts spells spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _number(text: str, otherwise: float) -> float:
    """`otherwise` stands for a missing file, "max" and -1."""
    return int(text) if text.strip().isdecimal() else otherwise


def _memory_statistics(folder: Path) -> dict[str, float]:
    lines = (line.partition(" ") for line in _text(folder / "memory.stat").splitlines())
    return {name: _number(value, 0) for name, _, value in lines}


def _memory_limit(folder: Path) -> float:
    # Version 1 also tells the limit of the groups above, which a container cannot see.
    inherited = _memory_statistics(folder).get("hierarchical_memory_limit", math.inf)
    return min(inherited, *(_number(_text(folder / name), math.inf) for name in _MEMORY_LIMITS))


def _memory_in_use(folder: Path) -> float:
    """Cached files do not count, because the kernel drops them to make room."""
    charged = _number(_text(folder / "memory.current") or _text(folder / "memory.usage_in_bytes"), 0)
    statistics = _memory_statistics(folder)
    cached = (statistics.get(f"total_{name}", statistics.get(name, 0)) for name in ("active_file", "inactive_file"))
    return charged - sum(cached)


def _cpu_quota(folder: Path) -> float:
    quota, _, period = _text(folder / "cpu.max").partition(" ")
    if not quota:
        quota, period = _text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us")
    return _number(quota, math.inf) / _number(period, 1)
