"""From a model's settings to a server and the credentials for it."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from episem.core.secrets import Redactor, is_secret_name, remember, secrets_in, without_secrets
from episem.core.settings import BASELINE, ModelSettings, flag_for
from episem.models.endpoint import Endpoint
from episem.models.providers import OPENAI, PROVIDERS, Provider
from episem_tasks.errors import EpisemError, shorten

_OURS_TO_SET = ("model", "messages", "input", "instructions", "tools", "stream", "n", "previous_response_id")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True)
class Connection:
    endpoint: Endpoint
    """As it is sent. `recorded` is the form to store."""
    headers: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)
    redactor: Redactor = field(repr=False)
    key_variable: str
    has_key: bool
    needs_key: bool
    role: str

    def flag(self, name: str) -> str:
        return flag_for(name, self.role)

    def about(self, message: str) -> str:
        return _about(self.role, message)

    @property
    def recorded(self) -> Endpoint:
        return self.endpoint.model_copy(update={"extra_body": without_secrets(self.endpoint.extra_body)})

    def require_key(self) -> None:
        if self.needs_key and not self.has_key:
            own = f"give {self.flag('base_url')} for a server of your own"
            cure = f"or {own}" if self.role else f"{own}, or try --model baseline/careful"
            where = f"{self.endpoint.model!r} at {self.endpoint.base_url}"
            raise EpisemError(
                self.about(f"No key for the model {where}: {self.key_variable} is not set. Set it, {cure}.")
            )


def helper_connection(helper: ModelSettings, tested: ModelSettings) -> Connection | None:
    """For a model beside the one under test, whose key and headers go to its own server and nowhere else."""
    if not helper.model:
        if idle := helper.changed_flags():
            raise EpisemError(f"{idle[0]} goes with {flag_for('model', helper.role)}. Name a model, or drop it.")
        return None
    run = connection_for(tested) if tested.is_real else None
    own = replace(helper, base_url=helper.base_url or tested.base_url)
    connection = connection_for(own)
    if run and connection.endpoint.base_url == run.endpoint.base_url:
        own_key = own.api_key_env
        headers = {
            name: value for name, value in tested.headers.items() if not own_key or name.lower() != "authorization"
        }
        api = tested.api if own.model == tested.model else own.api
        return connection_for(replace(own, api=api, headers=headers, api_key_env=own_key or tested.api_key_env))
    if own.api_key_env:
        return connection
    is_the_runs_key = run is not None and run.has_key and run.key_variable == connection.key_variable
    if is_the_runs_key and connection.needs_key:
        raise EpisemError(
            f"The key in {connection.key_variable} is for the run's server, and the {own.role}'s model is at "
            f"{connection.endpoint.base_url}. Name its key's variable with {connection.flag('api_key_env')}."
        )
    # An unknown server would get OPENAI_API_KEY by default, which an external agent may be using too.
    if is_the_runs_key or (own.base_url and not connection.needs_key):
        headers = {name: value for name, value in connection.headers.items() if not value.startswith("Bearer ")}
        return replace(connection, headers=headers, has_key=False)
    return connection


def connection_for(settings: ModelSettings) -> Connection:
    if not settings.model:
        raise EpisemError(f"Name a model with {flag_for('model', settings.role)}.")
    if settings.model.startswith(BASELINE):
        raise EpisemError(f"The {settings.role} has to be a model, and a baseline is only a script. Name a model.")
    try:
        return _connection(settings)
    except EpisemError as error:
        raise EpisemError(_about(settings.role, str(error))) from None


def _about(role: str, message: str) -> str:
    """Says whose message it is, where a command has several models."""
    return message if flag_for("base_url", role) == "--base-url" else f"The {role}'s model: {message}"


def _connection(settings: ModelSettings) -> Connection:
    key_flag, url_flag, body_flag = (
        flag_for(name, settings.role) for name in ("api_key_env", "base_url", "extra_body")
    )
    provider, model = _route(settings.model, settings.base_url, url_flag)
    url = _checked_url(provider.base_url)
    variables = (settings.api_key_env,) if settings.api_key_env else provider.key_variables
    if not re.fullmatch(r"[A-Za-z_]\w*", variables[0]) or re.match(r"(gsk|hf)_|AIza", variables[0]):
        raise EpisemError(f"{key_flag} takes the name of a variable, such as MY_KEY, and not the key itself.")
    variable = next((name for name in variables if os.environ.get(name, "").strip()), variables[0])
    key = os.environ.get(variable, "").strip()
    if not _HEADER_VALUE.fullmatch(key):
        raise EpisemError(f"{variable} holds a line break or another character that no key has. Set it again.")
    if key and settings.api_key_env and provider is OPENAI and "/" not in settings.model:
        raise EpisemError(
            f"Say where the key in {variable} is to go: write openai/{settings.model}, or give {url_flag}."
        )
    if ours := [name for name in _OURS_TO_SET if name in settings.extra_body]:
        raise EpisemError(f"{body_flag} may not set {ours[0]!r}, which episem decides. Take it out.")

    given = _checked_headers(settings.headers)
    headers = _authorization(key, url) | given
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    secrets = [key, unquote(url.password or ""), *secrets_in({**headers, **query}), *secrets_in(settings.extra_body)]
    remember(secrets)
    endpoint = Endpoint(
        base_url=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}",
        model=model,
        api=settings.api,
        tool_mode=settings.tool_mode,
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        reasoning_effort=settings.reasoning_effort,
        extra_body=dict(settings.extra_body),
        header_names=tuple(sorted(given)),
    )
    needs_key = bool(settings.api_key_env) or (provider.needs_key and not any(map(is_secret_name, given)))
    return Connection(endpoint, headers, query, Redactor(secrets), variable, bool(key), needs_key, settings.role)


def _route(model: str, base_url: str | None, url_flag: str) -> tuple[Provider, str]:
    """Where the request goes, with the variables that may hold a key for that place, and the name to send."""
    if base_url:
        return _pointed_at(base_url), model
    prefix, slash, rest = model.partition("/")
    known = PROVIDERS.get(prefix) if slash and rest else None
    # OPENAI_API_KEY is for the server that OPENAI_BASE_URL names, as in every other program.
    if (redirected := os.environ.get("OPENAI_BASE_URL")) and known in (None, OPENAI):
        return Provider(redirected, OPENAI.key_variables, needs_key=False), rest if known else model
    if slash and not known:
        raise EpisemError(
            f"Unknown model {shorten(model)!r}. Give {url_flag} for its server, or start its name with one of "
            f"{', '.join(f'{name}/' for name in ('baseline', *PROVIDERS))}."
        )
    return (known, rest) if known else (OPENAI, model)


def _pointed_at(base_url: str) -> Provider:
    """Another provider's own address gets that provider's key, and so never OpenAI's."""
    origin = _checked_url(base_url)[:2]
    hosted = (provider for provider in PROVIDERS.values() if provider.needs_key)
    owner = next((provider for provider in hosted if urlsplit(provider.base_url)[:2] == origin), None)
    return owner._replace(base_url=base_url) if owner else Provider(base_url, OPENAI.key_variables, needs_key=False)


def _checked_url(text: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        sound = False
    if not sound or not text.strip().isprintable():
        raise EpisemError("The base URL is not a web address. Write it like http://localhost:8000/v1.")
    for ending in ("/chat/completions", "/responses"):
        if url.path.rstrip("/").endswith(ending):
            raise EpisemError(f"The base URL ends in {ending}, which episem adds itself. Take that part off.")
    return url


def _authorization(key: str, url: SplitResult) -> dict[str, str]:
    if url.username:
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        return {"authorization": f"Basic {b64encode(login.encode()).decode()}"}
    return {"authorization": f"Bearer {key}"} if key else {}


def _checked_headers(headers: Mapping[str, Any]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise EpisemError("A header holds a character that HTTP does not allow. Write it as 'Name: value'.")
        if name.lower() in ("content-length", "transfer-encoding", "content-encoding"):
            raise EpisemError(f"The header {name} is set by the connection itself. Leave it out.")
    return {name.lower(): value.strip() for name, value in headers.items()}
