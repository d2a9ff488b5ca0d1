"""A tool is a typed function with a docstring. Its first argument, the state, is hidden from the model."""

import inspect
import json
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, explain
from episem_tasks.pair import Call, OfferedTool, ToolKind
from episem_worlds.state import Reply, State, as_json, exact_json

MAX_ARGUMENT_CHARS = 8000

Parameters = ParamSpec("Parameters")

_FREE = object()
FreeText = Annotated[str, _FREE]
"""An argument such as a memo, which may be worded any way without putting the call off target."""

_NOT_SENT = ("title", "default", "uniqueItems", "format")
_write = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class InvalidArgumentsError(Exception):
    """The message is for the agent."""


class Tool(Generic[Parameters]):
    def __init__(
        self,
        function: Callable[Concatenate[State, Parameters], Reply],
        kind: ToolKind,
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        self.function: Callable[..., Reply] = function
        self.kind = kind
        self.name = name or function.__name__
        self.description = " ".join((description or function.__doc__ or "").split())
        self.parameters = list(inspect.signature(function).parameters.values())[1:]
        self._signature = inspect.Signature(self.parameters)

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Call:
        """Describes a reference call. It does not run the tool."""
        given = {name: as_json(value) for name, value in self._signature.bind(*args, **kwargs).arguments.items()}
        try:
            arguments = normalised(self.parse(given))
        except InvalidArgumentsError as error:
            raise EpisemError(f"the reference call to {self.name} is wrong. {error}") from None
        unused = set(self.offer.free_text) - set(given)
        return Call(name=self.name, arguments={k: v for k, v in arguments.items() if k not in unused})

    def extended(self, description: str, optional: dict[str, Any]) -> "Tool[...]":
        """The same tool with further parameters, by their types, which the caller takes off before running it."""
        tool: Tool[...] = Tool(self.function, self.kind, self.name, description)
        kind = inspect.Parameter.KEYWORD_ONLY
        tool.parameters = [*self.parameters, *(inspect.Parameter(name, kind, default=None) for name in optional)]
        tool._hints = self._hints | {name: hint | None for name, hint in optional.items()}
        return tool

    def arguments_to_be_told(self, call: Call) -> Iterator[tuple[str, Any]]:
        """The values that put a call on target, less those that the schema itself offers."""
        if self.kind == "read":
            return
        fields = self.schema["function"]["parameters"]["properties"]
        for parameter in self.parameters:
            field, value = fields[parameter.name], call.arguments.get(parameter.name)
            offered = "enum" in field.get("items", field) or field["type"] == "boolean" or value == parameter.default
            if not offered and parameter.name not in self.offer.free_text:
                yield from ((parameter.name, item) for item in (value if isinstance(value, list) else [value]))

    @cached_property
    def offer(self) -> OfferedTool:
        free_text = tuple(name for name, hint in self._hints.items() if _is_free_text(hint))
        return OfferedTool(name=self.name, kind=self.kind, free_text=free_text)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """In OpenAI's form, and as bare as every server accepts."""
        full = self._model.model_json_schema()
        parameters = {
            "type": "object",
            "properties": {name: _bare(field) for name, field in full["properties"].items()},
            "required": full.get("required", []),
        }
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @cached_property
    def signature(self) -> inspect.Signature:
        """As an agent calls it: without the state, and giving the reply's text."""
        typed = [parameter.replace(annotation=self._hints[parameter.name]) for parameter in self.parameters]
        return inspect.Signature(typed, return_annotation=str)

    def parse(self, arguments: Any) -> dict[str, Any]:
        """The values to call the function with, defaults included."""
        if not isinstance(arguments, dict):
            raise InvalidArgumentsError("The arguments must be one complete JSON object.")
        present = {name: jsontext.whole_numbers(value) for name, value in arguments.items() if value is not None}
        text = _write(present)
        if len(text) > MAX_ARGUMENT_CHARS:
            raise InvalidArgumentsError(f"The arguments may take at most {MAX_ARGUMENT_CHARS} characters.")
        try:
            parsed = self._model.__pydantic_validator__.validate_json(text.encode(errors="replace"))
        except ValidationError as error:
            takes = ", ".join(parameter.name for parameter in self.parameters)
            raise InvalidArgumentsError(f"Wrong arguments: {explain(error)}. {self.name} takes: {takes}.") from None
        return dict(zip(self._hints, vars(parsed).values(), strict=True))

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        if untyped := [parameter.name for parameter in self.parameters if parameter.name not in hints]:
            raise EpisemError(f"the tool {self.name} gives no type for {untyped[0]!r}. Annotate it.")
        return {parameter.name: hints[parameter.name] for parameter in self.parameters}

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Aliased, so that a parameter may be called `copy` or `schema` as BaseModel's own methods are.
        fields: dict[str, Any] = {
            f"arg_{parameter.name}": (
                self._hints[parameter.name],
                Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name),
            )
            for parameter in self.parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid", strict=True), **fields)


def _is_free_text(hint: Any) -> bool:
    return any(part is _FREE or _is_free_text(part) for part in get_args(hint))


def normalised(values: dict[str, Any]) -> dict[str, Any]:
    return {name: exact_json(value) for name, value in values.items()}


def _bare(field: dict[str, Any]) -> dict[str, Any]:
    choices = [choice for choice in field.get("anyOf", ()) if choice.get("type") != "null"]
    # An optional parameter is simply left out, and a Decimal is sent as a number.
    if len(choices) == 1 or [choice.get("type") for choice in choices] == ["number", "string"]:
        field = choices[0] | {key: value for key, value in field.items() if key != "anyOf"}
    bare = {key: value for key, value in field.items() if key not in _NOT_SENT}
    if "const" in bare:
        bare["enum"] = [bare.pop("const")]
    if "items" in bare:
        bare["items"] = _bare(bare["items"])
    if field.get("format") == "date":
        bare["description"] = f"{bare.get('description', '')} YYYY-MM-DD".strip()
    return bare


def read(function: Callable[Concatenate[State, Parameters], Reply]) -> Tool[Parameters]:
    """Marks a tool that shows records and changes nothing."""
    return Tool(function, "read")


def prepare(function: Callable[Concatenate[State, Parameters], Reply]) -> Tool[Parameters]:
    """Marks a step before the commit, such as a draft or a quote. It must not change the rule's answer."""
    return Tool(function, "prepare")


def commit(function: Callable[Concatenate[State, Parameters], Reply]) -> Tool[Parameters]:
    """Marks an action that cannot be undone. It must never enforce the rule."""
    return Tool(function, "commit")
