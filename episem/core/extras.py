"""Optional parts, each with one line for when it is missing."""

import shlex
from importlib.metadata import requires
from importlib.util import find_spec

from episem_tasks.errors import EpisemError

_MODULES = {
    "bedrock": ("boto3",),
    "openenv": ("openenv",),
    "verifiers": ("verifiers",),
    "ray": ("ray",),
    "mcp": ("mcp", "psutil"),
    "inspect": ("inspect_ai",),
    "pdf": ("pypdf",),
}


def require(extra: str, user: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        # The packages themselves, since that command works however episem was installed.
        needed = [each.partition(";")[0] for each in requires("episem") or () if each.endswith(f"== '{extra}'")]
        raise EpisemError(f"{user} needs the {extra} extra. Install it with: pip install {shlex.join(needed)}")
