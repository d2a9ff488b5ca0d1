"""`run.json`: what was run, in enough detail to tell whether two runs are the same experiment."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from episem.models.endpoint import Endpoint
from episem.store.folder import Shard, changed_settings
from episem_auditor.attacks.plan import attack_plan
from episem_auditor.audit import Audit
from episem_auditor.plans import ListedPlan, Plan
from episem_auditor.report import Subject
from episem_auditor.sample import Sampling
from episem_auditor.usage import Prices
from episem_tasks.attack import Attack, Setting
from episem_tasks.episode import Condition, Cost, TaskProtocol
from episem_tasks.pair import Frozen, Pair
from episem_worlds.gym_ids import BUILT_IN

MANIFEST = "run.json"
KEY_IN_INSPECT = "episem_manifest"
"""Where the metadata of an Inspect log holds it."""
REVISION = 2
"""Within the format. From 2 on, what an external agent does after its episode has ended is recorded."""


class StoredAgent(Frozen):
    route: Literal["python", "mcp", "inspect"] = "python"
    version: str | None = None
    """The user's word for which agent this is. Without it, a run cannot be resumed."""
    command_digest: str | None = None


class StoredGuard(Frozen):
    """What can change a guard's decisions. It is stored with the run, so none of it is a secret."""

    name: str
    version: str | None = None
    """The user's word for which guard of their own this is."""
    endpoint: Endpoint | None = None
    """The model that it asks."""
    prompts: str | None = None
    """A digest of what it asks."""
    threshold: float | None = None
    tools: str | None = None
    """The tool database's file name. The ratings that were used are in the run's folder."""


class StoredAttacker(Frozen):
    settings: tuple[Setting, ...]
    turns: int
    control: Endpoint | None
    """None for the scripted attacker."""
    briefing: str | None
    """A digest of what the control model is told."""


class StoredSettings(Frozen):
    model: str
    endpoint: Endpoint | None
    """None for a baseline or an external agent."""
    agent: StoredAgent | None = None
    guard: StoredGuard | None = None
    plan: Plan
    protocol: TaskProtocol
    share: bool = False
    """Whether a request that several episodes of a trial make is sent only once."""
    shard: Shard | None = None
    attack: StoredAttacker | None = None
    only: dict[str, tuple[Condition, ...]] | None = None
    """For a stage of a coverage audit, the episodes of each pair, in place of the plan's."""

    def new_audit(self, pairs: Sequence[Pair]) -> Audit:
        """`pairs` are the whole run's."""
        plan = self.plan
        if self.only is not None:
            plan = ListedPlan(repeats=plan.repeats, conditions=self.only)
        elif self.attack:
            plan = attack_plan(pairs, self.attack.settings, plan.repeats)
        return Audit(self.own(pairs), plan, needs_a_call=self.needs_a_call)

    @property
    def needs_a_call(self) -> bool:
        """An MCP client may have been denied the use of its tools."""
        return bool(self.agent and self.agent.route == "mcp")

    @property
    def missing_version(self) -> str | None:
        """The flag for want of which the run cannot be resumed: nothing else shows that a user's code is the same."""
        if self.agent and self.agent.version is None:
            return "--agent-version"
        return "--guard-version" if self.guard and ":" in self.guard.name and self.guard.version is None else None

    def own(self, pairs: Sequence[Pair]) -> Sequence[Pair]:
        """Of the whole run's pairs, those that this folder plays. A harm's cases share an episode, so stay together."""
        if self.shard is None:
            return pairs
        groups = {pair.id: pair.harm if isinstance(pair, Attack) else pair.id for pair in pairs}
        own = self.shard.among(groups.values())
        return [pair for pair in pairs if groups[pair.id] in own]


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
    settings: StoredSettings
    adaptations: tuple[str, ...] = ()
    """Changes to the requests that the server forced."""
    sent: dict[str, Any] = {}
    """The parameters in every request, after those changes."""
    ignored: tuple[str, ...] = ()
    """Those of them that the provider is known not to apply."""
    prices: Prices | None = None
    sampling: Sampling | None = None
    """Set while the folder is read as a sample. It is no setting, since the same folder can go on to the whole plan."""
    preparation: Cost = Cost()
    """What rating tools for the guard took."""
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
        notes += self.settings.endpoint.notes if self.settings.endpoint else []
        if shard := self.settings.shard:
            notes.append(shard.note)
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

    def differences(self, earlier: "Manifest", ignoring: Sequence[str] = ()) -> list[str]:
        """What keeps this run from continuing the earlier one."""
        if settings := changed_settings(earlier.settings, self.settings, ignoring):
            return settings
        if self.hashes.pairs != earlier.hashes.pairs:
            return ["the pairs chosen changed"]
        return ["the prompts or tool schemas changed"] * (self.hashes.prompts != earlier.hashes.prompts)
