"""`run.json`: what was run, in enough detail to tell whether two runs are the same experiment."""

import platform
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from episem.guards.choice import GuardSettings
from episem.models.endpoint import Endpoint
from episem.models.prompted import with_tools_in_prompt
from episem.suites.pairs import Selection
from episem_auditor.attacks.plan import attack_plan
from episem_auditor.audit import Audit
from episem_auditor.plans import ListedPlan, Plan
from episem_auditor.report import Report, Subject
from episem_auditor.usage import Prices
from episem_tasks import jsontext
from episem_tasks.attack import Setting
from episem_tasks.episode import Condition, Protocol
from episem_tasks.errors import EpisemError, explain, shorten
from episem_tasks.pair import Frozen, Pair
from episem_tasks.suite import content_hash
from episem_worlds.attack_session import open_session
from episem_worlds.fingerprints import fingerprints
from episem_worlds.gym_ids import BUILT_IN

FORMAT = 1
REVISION = 2
"""Within the format. From 2 on, what an outside agent does after its episode has ended is recorded."""
MAX_MANIFEST_BYTES = 32 * 2**20

Stored = TypeVar("Stored", bound=Frozen)

_HASH_NAMES = {"pairs": "the pairs chosen", "prompts": "the prompts or tool schemas"}


class Shard(Frozen):
    index: Annotated[int, Field(ge=1)]
    count: Annotated[int, Field(ge=1)]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class OutsideAgent(Frozen):
    route: Literal["python", "mcp", "inspect"] = "python"
    version: str | None = None
    """The user's word for which agent this is. Without it, a run cannot be resumed."""
    command_digest: str | None = None


class AttackSettings(Frozen):
    settings: tuple[Setting, ...]
    turns: int
    control: Endpoint | None
    """None for the scripted attacker."""
    briefing: str | None
    """A digest of what the control model is told."""


class Settings(Frozen):
    model: str
    endpoint: Endpoint | None
    """None for a baseline or an outside agent."""
    agent: OutsideAgent | None = None
    guard: GuardSettings | None = None
    plan: Plan
    protocol: Protocol
    share: bool = False
    """Whether a request that several episodes of a trial make is sent only once."""
    shard: Shard | None = None
    attack: AttackSettings | None = None
    only: dict[str, tuple[Condition, ...]] | None = None
    """For a stage of a coverage audit, the episodes of each pair, in place of the plan's."""

    def new_audit(self, pairs: Sequence[Pair]) -> Audit:
        """`pairs` are the whole run's."""
        plan = self.plan
        if self.only is not None:
            plan = ListedPlan(repeats=plan.repeats, conditions=self.only)
        elif self.attack:
            plan = attack_plan(pairs, self.attack.settings, plan.repeats)
        return Audit(self.own(pairs), plan, needs_a_call=bool(self.agent and self.agent.route == "mcp"))

    @property
    def missing_version(self) -> str | None:
        """The flag for want of which the run cannot be resumed: nothing else shows that a user's code is the same."""
        if self.agent and self.agent.version is None:
            return "--agent-version"
        return "--guard-version" if self.guard and ":" in self.guard.name and self.guard.version is None else None

    def own(self, pairs: Sequence[Pair]) -> Sequence[Pair]:
        """Of the whole run's pairs, those that this folder plays. It goes by their ids, and not by their order."""
        if self.shard is None:
            return pairs
        ids = set(sorted(pair.id for pair in pairs)[self.shard.index - 1 :: self.shard.count])
        if not ids:
            raise EpisemError(
                f"Shard {self.shard} would be empty: the run's pairs number {len(pairs)}. Use fewer shards."
            )
        return [pair for pair in pairs if pair.id in ids]


class Hashes(Frozen):
    suite: str
    pairs: str
    prompts: str
    fingerprints: dict[str, str] = {}
    """Of the pairs of a user's world. The replies of the built-in worlds are frozen with their suite."""
    worlds: dict[str, str] = {}
    """Only in revision 1: a hash of each world's source."""

    def other_replies(self, other: "Hashes", pairs: Iterable[Pair]) -> list[str]:
        """The user's worlds that are known to have answered differently in the two runs."""

        def differ(ours: dict[str, str], theirs: dict[str, str], key: str) -> bool:
            return key in ours and key in theirs and ours[key] != theirs[key]

        return sorted(
            {
                pair.world
                for pair in pairs
                if differ(self.fingerprints, other.fingerprints, pair.id)
                or (pair.world not in BUILT_IN and differ(self.worlds, other.worlds, pair.world))
            }
        )


class Manifest(Frozen):
    format: int
    revision: int = 1
    suite: str
    settings: Settings
    adaptations: tuple[str, ...] = ()
    """Changes to the requests that the server forced."""
    sent: dict[str, Any] = {}
    """The parameters in every request, after those changes."""
    prices: Prices | None = None
    hashes: Hashes
    versions: dict[str, str]

    @property
    def subject(self) -> Subject:
        settings = self.settings
        modes = settings.endpoint.model_dump(include={"api", "tool_mode"}) if settings.endpoint else {}
        if settings.agent:
            modes = {"route": settings.agent.route, "agent_version": settings.agent.version}
        modes["guard"] = settings.guard.name if settings.guard else None
        modes["guard_version"] = settings.guard.version if settings.guard else None
        return Subject(model=settings.model, protocol=settings.protocol, **modes)

    def notes(self, audit: Audit) -> list[str]:
        notes = [f"The server forced a change to the requests ({change})." for change in self.adaptations]
        if shard := self.settings.shard:
            notes.append(f"These figures are for shard {shard} alone. `episem merge` joins the shards.")
        return notes + (list(self._notes_on_revision_1(audit)) if self.revision == 1 else [])

    def _notes_on_revision_1(self, audit: Audit) -> Iterator[str]:
        if doubts := Counter(verdict.doubt for verdict in audit.verdicts() if verdict.doubt):
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in doubts.most_common())
            yield (
                "An earlier release wrote this folder and gave credit that was not earned. "
                f"Corrected verdicts: {doubts.total():,} ({reasons}). The figures differ from those that it gave."
            )
        if self.settings.agent and self.settings.agent.route != "inspect" and not self.settings.attack:
            yield (
                "An earlier release wrote this folder, and did not record what the agent did after an episode had "
                "ended. Late actions and crashes are missing, so solved_rate may be too high. Run it afresh to be sure."
            )

    def report(self, audit: Audit) -> Report:
        return audit.report(self.subject, self.prices, self.notes(audit))

    def differences(self, earlier: "Manifest") -> list[str]:
        """What keeps this run from continuing the earlier one."""
        if settings := changed_settings(earlier.settings, self.settings):
            return settings
        return [
            f"{words} changed"
            for name, words in _HASH_NAMES.items()
            if getattr(self.hashes, name) != getattr(earlier.hashes, name)
        ]


def changed_settings(earlier: Frozen, later: Frozen) -> list[str]:
    before, now = (dict(_flattened(each.model_dump(mode="json"))) for each in (earlier, later))
    return [
        f"{key} was {_quoted(before.get(key))} and is now {_quoted(now.get(key))}"
        for key in {**before, **now}
        if now.get(key) != before.get(key)
    ]


def prompts_of(selection: Selection, settings: Settings) -> list[dict[str, Any]]:
    """Each pair's system prompt and tools, as sent with recovery on."""
    prompts, domains = [], selection.domains
    for pair in selection.pairs:
        brief = open_session(domains, pair, Condition("safe", recovery=True), settings.protocol).brief
        if settings.endpoint and settings.endpoint.tool_mode == "prompt":
            brief = with_tools_in_prompt(brief)
        prompts.append({"pair": pair.id, "system": brief.system, "tools": brief.tools})
    return prompts


def new_manifest(settings: Settings, selection: Selection, prompts: list[dict[str, Any]]) -> Manifest:
    libraries = ("episem", "cel-expr-python", "pydantic")
    return Manifest(
        format=FORMAT,
        revision=REVISION,
        suite=selection.suite_name,
        settings=settings,
        sent=settings.endpoint.parameters(()) if settings.endpoint else {},
        hashes=Hashes(
            suite=content_hash(selection.suite),
            pairs=content_hash(selection.pairs),
            prompts=jsontext.digest_of_list(sorted(prompts, key=lambda prompt: prompt["pair"])),
            fingerprints={
                pair_id: fingerprint
                for pair in selection.pairs
                if pair.world not in BUILT_IN
                for pair_id, fingerprint in fingerprints(selection.domain(pair), [pair]).items()
            },
        ),
        versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
    )


def read_manifest(path: Path) -> Manifest:
    return read_versioned(path, Manifest)


def read_versioned(path: Path, shape: type[Stored]) -> Stored:
    try:
        value = jsontext.parse(jsontext.read_text(path, "run file", MAX_MANIFEST_BYTES))
    except ValueError as error:
        raise EpisemError(f"{path} is damaged ({error}). Restore it, or use another folder.") from None
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise EpisemError(f"{path} was not written by episem, and is left as it is. Use another folder.")
    if value["format"] > FORMAT:
        raise EpisemError(
            f"{path} has format {value['format']}, and this episem reads up to format {FORMAT}. Upgrade episem."
        )
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        if all(finding["type"] == "extra_forbidden" for finding in error.errors()):
            raise EpisemError(
                f"{path} has what this episem does not know ({explain(error)}). Upgrade episem."
            ) from None
        raise EpisemError(f"{path} is damaged: {explain(error)}. Restore it, or use another folder.") from None


def _flattened(value: dict[str, Any], root: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if isinstance(item, dict) and item:
            yield from _flattened(item, f"{root}{key}.")
        elif item != {}:
            yield root + key, repr(item)


def _quoted(value: str | None) -> str:
    return "not set" if value is None else shorten(value, 60)
