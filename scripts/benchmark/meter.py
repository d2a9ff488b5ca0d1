"""Runs a command, and writes to a file what the system charged it and the children that it waited for.

Linux starts a child's peak memory at its parent's, so the parent has to be as small as this.
"""

import json
import os
import sys
import time


def main() -> None:
    cost_file, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    cost = {
        "wall_seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }
    os.write(os.open(cost_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), json.dumps(cost).encode())
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
