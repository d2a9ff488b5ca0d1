"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path


def describe_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{_processor()}, {cores} cores, {memory / 2**30:.0f} GiB, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    return named[1] if named else platform.processor() or "an unknown processor"
