"""A script that starts a server and passes its output on. The MCP SDK would buffer an endless line."""

import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from threading import Thread

MAX_MESSAGE_BYTES = 16 * 2**20


def main(words: list[str]) -> None:
    server = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    output, errors = server.stdout, server.stderr
    assert output
    assert errors
    last_errors = deque[bytes](maxlen=5)
    draining = Thread(target=last_errors.extend, args=[iter(lambda: errors.readline(500), b"")], daemon=True)
    draining.start()
    while 0 < len(line := output.readline(MAX_MESSAGE_BYTES)) < MAX_MESSAGE_BYTES:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    if line:
        server.kill()
    draining.join(1)
    too_long = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MB".encode()
    sys.stderr.buffer.write(too_long if line else b"".join(list(last_errors)))
    sys.stderr.flush()
    with suppress(subprocess.TimeoutExpired):
        server.wait(1)
    if os.name == "posix" and os.getpgrp() == os.getpid():
        # The SDK gave us a group of our own. Whatever the server has left running is in it.
        os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1:])
