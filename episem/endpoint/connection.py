"""From a model's name and the options to a server and the credentials for it."""

import os
from dataclasses import dataclass, field

from episem.endpoint.settings import Endpoint
from episem.options import Options
from episem_tasks.errors import EpisemError


@dataclass(frozen=True)
class Connection:
    endpoint: Endpoint
    key: str = field(repr=False)
    key_variable: str
    timeout: float
    retries: int


def connection_for(options: Options) -> Connection:
    variable = options.api_key_env or "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not key and (options.api_key_env or not options.base_url):
        raise EpisemError(
            f"No key for the model {options.model!r}: {variable} is not set. Set it, give --base-url for a "
            "local server, or try --model baseline/careful."
        )
    endpoint = Endpoint(base_url=(options.base_url or "https://api.openai.com/v1").rstrip("/"), model=options.model)
    return Connection(endpoint, key, variable, options.timeout, options.retries)
