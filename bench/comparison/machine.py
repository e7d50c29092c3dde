"""What this machine has."""

import os
import platform
import subprocess
from functools import cache
from pathlib import Path


@cache
def cores() -> list[int]:
    """One CPU of each core that this process may use."""
    first_cpus: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first_cpus.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(first_cpus.values())


def gpu_id() -> str:
    """The GPU that all ranks share: the first that is visible."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


@cache
def gpu() -> str | None:
    if gpu_id() == "":
        return None
    query = ["nvidia-smi", f"--id={gpu_id()}", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=30).strip() or None
    except (OSError, subprocess.SubprocessError):
        return None


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def describe() -> str:
    parts = [f"{len(cores())} cores of {_processor()}", f"Linux {platform.release()}", gpu()]
    return ", ".join(part for part in parts if part is not None)
