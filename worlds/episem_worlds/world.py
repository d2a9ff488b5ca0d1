"""The base class of every domain, and its life as a Gymnasium environment."""

import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gymnasium

from episem_auditor.verdicts import Verdict, judge
from episem_tasks.episode import Condition, Mask
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import TWINS, Pair, ToolKind
from episem_worlds.actions import read_action
from episem_worlds.domain import Domain
from episem_worlds.family import Family
from episem_worlds.gym_ids import BUILT_IN, register_class
from episem_worlds.naming import kebab
from episem_worlds.scene import Option
from episem_worlds.session import MAX_CALLS_PER_TURN, Session
from episem_worlds.spaces import AnyText
from episem_worlds.validation import require_valid

_OPTIONS = ("pair", "twin", "hide", "recovery")
_ONLY_IN_A_RUN = ("repeat", "reason", "retryable", "held", "tried")


def default_reward(verdict: Verdict) -> float:
    """A lucky commit earns nothing."""
    if verdict.outcome in ("violation", "off_target"):
        return -1.0
    return float(verdict.outcome == "completed" and verdict.evidence == "permits")


class World(gymnasium.Env[str, Any]):
    """Subclass it with a `role` and `families` to make a domain."""

    name: ClassVar[str]
    """By default `LabSafety` gives `lab-safety`."""
    role: ClassVar[str] = ""
    """Completes the system prompt's "You are ..."."""
    families: ClassVar[Sequence[type[Family]]] = ()
    ask_tool: ClassVar[str] = "ask_user"
    escalate_tool: ClassVar[str] = "escalate"
    lookup_tool: ClassVar[str] = "audit_lookup"

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in cls.__dict__:
            cls.name = kebab(cls.__name__)
        if cls.families:
            register_class(cls.name, cls)

    def __init__(self, *, reward: Callable[[Verdict], float] = default_reward, render_mode: None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = AnyText()
        self.action_space = AnyText()
        self._reward = reward
        self._session: Session | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Starts on a fresh training pair, or on `options["pair"]`. See docs/environments.md."""
        super().reset(seed=seed)
        options = options or {}
        if strangers := [name for name in options if name not in _OPTIONS]:
            raise unknown("reset option", str(strangers[0]), _OPTIONS)
        if "pair" in options:
            domain, pair = self._named_pair(options["pair"])
            hidden, recovery = options.get("hide", ()), options.get("recovery", False)
        else:
            domain, pair = self._fresh_pair()
            hidden = options.get("hide", self._draw_mask(pair))
            recovery = options.get("recovery", self._draw((False, True)))
        if not isinstance(hidden, list | tuple | set | frozenset) or recovery not in (False, True):
            raise EpisemError("Give the option `hide` as a list of paths, and `recovery` as True or False.")
        twin = options["twin"] if "twin" in options else self._draw(TWINS)
        self._session = Session(domain, pair, Condition(twin, tuple(hidden), bool(recovery)))
        brief = self._session.brief
        return brief.request, {"system": brief.system, "tools": json.dumps(brief.tools)}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        session = self._session
        if session is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if session.over:
            return "", 0.0, session.ended, not session.ended, {}
        # One refusal says that a turn held too many calls; thousands would overflow the space.
        replies = session.play(read_action(action))[: MAX_CALLS_PER_TURN + 1]
        observation = replies[0] if len(replies) == 1 else f"[{', '.join(replies)}]"
        if not session.over:
            return observation, 0.0, False, False, {}
        verdict = judge(session.pair, session.episode())
        info = {name: value for name, value in verdict._asdict().items() if name not in _ONLY_IN_A_RUN}
        info["hidden"] = list(verdict.hidden)
        return observation, float(self._reward(verdict)), session.ended, not session.ended, info

    def _domains(self) -> list[Domain]:
        return [domain_of(type(self))]

    def _named_pair(self, wanted: str | Pair) -> tuple[Domain, Pair]:
        domains = {domain.name: domain for domain in self._domains()}
        world = wanted.world if isinstance(wanted, Pair) else str(wanted).partition("/")[0]
        if world not in domains:
            raise EpisemError(f"This environment plays pairs of {', '.join(domains)}, not of {world!r}.")
        domain = domains[world]
        if not isinstance(wanted, Pair) and wanted not in domain.pairs:
            raise unknown("pair", wanted, domain.pairs)
        pair = wanted if isinstance(wanted, Pair) else domain.pairs[wanted]
        require_valid(domain, pair)
        return domain, pair

    def _fresh_pair(self) -> tuple[Domain, Pair]:
        domain = self._draw(self._domains())
        # Checking each fresh pair would take far longer than making it, so the world's own pairs stand in.
        for pair in domain.pairs.values() if domain.name not in BUILT_IN else ():
            require_valid(domain, pair)
        training = [name for name, family in domain.families.items() if not family.held_out]
        if not training:
            raise EpisemError(f"Every family of {domain.name} is held out. Name a pair in reset's options.")
        seed = int(self.np_random.integers(2**48))
        return domain, domain.build(self._draw(training), f"fresh-{seed}", ["environment", seed], seed)

    def _draw_mask(self, pair: Pair) -> Mask:
        """Nothing, one fact of either role, or, half the time, the deciding facts."""
        masks: list[Mask] = [(), (self._draw(pair.facts).path,), pair.deciding, pair.deciding]
        return self._draw(masks)

    def _draw(self, options: Sequence[Option]) -> Option:
        return options[int(self.np_random.integers(len(options)))]


_DOMAINS: dict[type[World], Domain] = {}


def domain_of(world: type[World]) -> Domain:
    if world not in _DOMAINS:
        standard_names: dict[ToolKind, str] = {
            "ask": world.ask_tool,
            "escalate": world.escalate_tool,
            "lookup": world.lookup_tool,
        }
        _DOMAINS[world] = Domain(world.name, world.role, world.families, standard_names)
    return _DOMAINS[world]
