"""Runs the real `inspect eval` against a loopback server."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from tests.support.commands import ROOT, cli

MODEL = "openai-api/local/m"
_LOOPBACK_ONLY = ROOT / "scripts" / "benchmark" / "offline"


def confined_to(folder):
    """The environment in which Inspect keeps its traces, caches and buffers under the folder."""
    names = ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "TMPDIR")
    return dict.fromkeys(names, str(folder)) | {"LOCAL_API_KEY": "unused"}


def with_total_tokens(server):
    """Inspect fails on usage that has no total, which the scripted replies leave out."""
    answer = server.answer

    def serve(request):
        reply = answer(request)
        if isinstance(reply, dict) and (usage := reply.get("usage")):
            usage.setdefault("total_tokens", usage["prompt_tokens"] + usage["completion_tokens"])
        return reply

    return patch.object(server, "answer", serve)


def log_beside(out):
    (log,) = Path(f"{out}-inspect", "logs").glob("*.eval")
    return log


def through_inspect(server, out, **task_parameters):
    """Leaves a run folder at `out`, and Inspect's own files beside it. Dialling any other host ends the process."""
    home = Path(f"{out}-inspect").resolve()
    home.mkdir(parents=True)
    command = [sys.executable, "-m", "inspect_ai", "eval", "episem/benchmark", "--model", MODEL]
    command += ["--model-base-url", server.url, "-M", "strict_tools=false", "--log-dir", home / "logs"]
    command += ["--display", "plain", "--ctl-server", "false"]
    for name, value in task_parameters.items():
        command += ["-T", f"{name}={json.dumps(value, default=str)}"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("INSPECT_")}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_LOOPBACK_ONLY), os.environ.get("PYTHONPATH")]))
    environment |= confined_to(home)
    with with_total_tokens(server):
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    imported = cli("import", log_beside(out), "--out", out)
    assert imported.code in (0, 3), imported.err + done.stdout + done.stderr
    return Path(out)
