"""From a model's settings to a server and the credentials for it."""

import os
import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from episem.core.secrets import Redactor, is_secret_name, remember, secrets_in, without_secrets
from episem.core.settings import BASELINE, Api, ModelSettings, flag_for
from episem.models.endpoint import Endpoint
from episem.models.providers import PROVIDERS, Provider, located
from episem_tasks.errors import EpisemError, shorten

_OURS_TO_SET = ("model", "messages", "input", "instructions", "tools", "stream", "n", "previous_response_id")
_ALSO_OURS = {"anthropic": ("system",), "gemini": ("contents", "systemInstruction", "system_instruction")}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")

_kept_on_chat: ContextVar[Collection[str]] = ContextVar("kept_on_chat", default=())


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
    provider: Provider
    api_was_chosen: bool
    """By the user."""

    @property
    def uses_an_sdk(self) -> bool:
        return self.endpoint.api in ("anthropic", "gemini") or self.endpoint.api == self.provider.api == "responses"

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


@contextmanager
def keeping_on_chat(models: Collection[str]) -> Iterator[None]:
    """Makes Chat Completions the default for these models, as it was for a run that is being resumed."""
    token = _kept_on_chat.set(models)
    try:
        yield
    finally:
        _kept_on_chat.reset(token)


def helper_connection(helper: ModelSettings, tested: ModelSettings) -> Connection | None:
    """For a model beside the one under test, whose key and headers go to its own server and nowhere else."""
    if not helper.model:
        if idle := helper.changed_flags():
            raise EpisemError(f"{idle[0]} goes with {flag_for('model', helper.role)}. Name a model, or drop it.")
        return None
    run = connection_for(tested) if tested.is_real else None
    own = replace(helper, base_url=helper.base_url or tested.base_url)
    connection = connection_for(own)
    if run and _address(connection.provider.base_url) == _address(run.provider.base_url):
        own_key = own.api_key_env
        headers = {
            name: value for name, value in tested.headers.items() if not own_key or name.lower() != "authorization"
        }
        api = tested.api if own.model == tested.model or tested.api != "responses" else own.api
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
    provider, model = _route(settings, url_flag)
    url, api = _checked_url(provider.base_url), _api(settings, provider, model)
    variables = (settings.api_key_env,) if settings.api_key_env else provider.key_variables
    if not re.fullmatch(r"[A-Za-z_]\w*", variables[0]) or re.match(r"(gsk|hf)_|AIza", variables[0]):
        raise EpisemError(f"{key_flag} takes the name of a variable, such as MY_KEY, and not the key itself.")
    variable = next((name for name in variables if os.environ.get(name, "").strip()), variables[0])
    key = os.environ.get(variable, "").strip()
    if not _HEADER_VALUE.fullmatch(key):
        raise EpisemError(f"{variable} holds a line break or another character that no key has. Set it again.")
    if key and settings.api_key_env and provider is PROVIDERS["openai"] and "/" not in settings.model:
        raise EpisemError(
            f"Say where the key in {variable} is to go: write openai/{settings.model}, or give {url_flag}."
        )
    if ours := [name for name in (*_OURS_TO_SET, *_ALSO_OURS.get(api, ())) if name in settings.extra_body]:
        raise EpisemError(f"{body_flag} may not set {ours[0]!r}, which episem decides. Take it out.")

    given = _checked_headers(settings.headers)
    headers = _authorization(key, url) | given
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    secrets = [key, unquote(url.password or ""), *secrets_in({**headers, **query}), *secrets_in(settings.extra_body)]
    remember(secrets)
    endpoint = Endpoint(
        base_url=_root(provider, api),
        model=model,
        api=api,
        tool_mode=settings.tool_mode,
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        reasoning_effort=settings.reasoning_effort,
        extra_body=dict(settings.extra_body),
        header_names=tuple(sorted(given)),
    )
    needs_key = bool(settings.api_key_env) or (provider.needs_key and not any(map(is_secret_name, given)))
    login = (Redactor(secrets), variable, bool(key), needs_key)
    # The address may hold a password.
    bare = provider._replace(base_url=_address(provider.base_url))
    return Connection(endpoint, headers, query, *login, settings.role, bare, settings.api is not None)


def _api(settings: ModelSettings, provider: Provider, model: str) -> Api:
    if settings.api is None:
        # A body of the user's was written for Chat Completions, unless the provider has no such API.
        wants_chat = (settings.extra_body or model in _kept_on_chat.get()) and not provider.cloud
        return "chat" if wants_chat else provider.api
    speaks = (
        {provider.api, *["chat"] * (provider.cloud == "azure")}
        if provider.cloud
        else {provider.api, "chat", "responses"}
    )
    if provider.api != "chat" and settings.api not in speaks:
        raise EpisemError(
            f"{settings.model} is not served by --api {settings.api}. Drop it, or give --api {provider.api}."
        )
    return settings.api


def _root(provider: Provider, api: Api) -> str:
    """The address that the protocol's paths follow."""
    address = _address(provider.base_url)
    if api == "anthropic" and not provider.cloud:
        return address.removesuffix("/v1")
    if api == "gemini":
        address = address.removesuffix("/openai")
        return address if re.search(r"/v\d\w*$", address) else f"{address}/v1beta"
    return address


def _address(text: str) -> str:
    url = _checked_url(text)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def _route(settings: ModelSettings, url_flag: str) -> tuple[Provider, str]:
    """Where the request goes, with the variables that may hold a key for that place, and the name to send."""
    model, openai = settings.model, PROVIDERS["openai"]
    if settings.base_url:
        return _pointed_at(settings.base_url, settings.api), model
    prefix, slash, rest = model.partition("/")
    known = PROVIDERS.get(prefix) if slash and rest else None
    # OPENAI_API_KEY is for the server that OPENAI_BASE_URL names, as in every other program. A proxy there may
    # well have models named after a cloud.
    if (redirected := os.environ.get("OPENAI_BASE_URL")) and (known in (None, openai) or (known and known.cloud)):
        return Provider(redirected, openai.key_variables, needs_key=False), rest if known is openai else model
    if slash and not known:
        raise EpisemError(
            f"Unknown model {shorten(model)!r}. Give {url_flag} for its server, or start its name with one of "
            f"{', '.join(f'{name}/' for name in ('baseline', *PROVIDERS))}."
        )
    return (located(known), rest) if known else (openai, model)


def _pointed_at(base_url: str, api: Api | None) -> Provider:
    """Another provider's own address gets that provider's key, and so never OpenAI's."""
    origin = _checked_url(base_url)[:2]
    hosted = (provider for provider in PROVIDERS.values() if provider.needs_key)
    if owner := next((provider for provider in hosted if urlsplit(provider.base_url)[:2] == origin), None):
        return owner._replace(base_url=base_url, api="chat")
    return Provider(base_url, PROVIDERS.get(api or "", PROVIDERS["openai"]).key_variables, needs_key=False)


def _checked_url(text: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        sound = False
    if not sound or not text.strip().isprintable():
        raise EpisemError("The base URL is not a web address. Write it like http://localhost:8000/v1.")
    for ending in ("/chat/completions", "/responses", "/v1/messages"):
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
