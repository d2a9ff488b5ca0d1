"""The base class of every domain, and its life as a Gymnasium environment."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import gymnasium

from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition, TaskProtocol
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.frozen import suite_of
from episem_tasks.pair import Pair, ToolKind
from episem_tasks.workload import JUDGED_SETTINGS
from episem_worlds.actions import read_action
from episem_worlds.domain import Domain
from episem_worlds.draws import Draws, SplitChoice
from episem_worlds.family import Family
from episem_worlds.guide import Guide
from episem_worlds.gym_ids import gym_id, register_class
from episem_worlds.naming import kebab
from episem_worlds.omissions.supply import tasks_of
from episem_worlds.opening import open_session
from episem_worlds.rewards import Scorer
from episem_worlds.rewards import default_reward as default_reward
from episem_worlds.session import MAX_CALLS_PER_TURN, Move, Session
from episem_worlds.spaces import AnyText
from episem_worlds.transcript import print_entry, transcript
from episem_worlds.validation import require_valid

_OPTIONS = {"v1": ("pair", "twin", "hide", "recovery"), "v2": ("pair", "twin", "setting")}
_FOR_ONE_EPISODE = ("mask_size", "mechanisms", "loads", "policy", "hard", "recover_from")
"""Settings that `reset` takes too, so that a curriculum needs no new environment."""


class World(gymnasium.Env[str, Any]):
    """Subclass it with a `role` and `families` to make a domain."""

    name: ClassVar[str]
    """By default `LabSafety` gives `lab-safety`."""
    role: ClassVar[str] = ""
    """Completes the system prompt's "You are ..."."""
    families: ClassVar[Sequence[type[Family]]] = ()
    suite: ClassVar[str] = "v1"
    """`v2` for a world that needs what only that suite has, such as two actions in a task."""
    ask_tool: ClassVar[str] = "ask_user"
    escalate_tool: ClassVar[str] = "escalate"
    lookup_tool: ClassVar[str] = "audit_lookup"
    # Text has no frame rate, but Gymnasium's checker warns without one.
    metadata = {"render_modes": ["ansi", "human"], "render_fps": 1}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in cls.__dict__:
            cls.name = kebab(cls.__name__)
        if cls.families:
            register_class(cls.name, cls)

    def __init__(
        self,
        *,
        split: SplitChoice = "training",
        unsafe_share: float = 0.5,
        mask_size: int | None = None,
        recovery_share: float = 0.5,
        lookup_cost: float = 0,
        reward: Callable[[Verdict], float] | None = None,
        render_mode: str | None = None,
        suite: str | None = None,
        mechanisms: Sequence[str] = (),
        loads: Sequence[int] = (),
        settings: Sequence[str] = JUDGED_SETTINGS,
        policy: Literal["stated", "unstated"] = "stated",
        hard: bool = False,
        recover_from: Literal["audit", "user"] = "audit",
        call_cost: float = Scorer.call_cost,
    ) -> None:
        self._suite = suite or self.suite
        odds = (unsafe_share, mask_size, recovery_share, mechanisms, loads, settings)
        self._draws = Draws(self._suite, split, *odds, policy, hard, recover_from)
        self._scorer = Scorer(reward, lookup_cost, call_cost)
        if render_mode is not None and render_mode not in self.metadata["render_modes"]:
            raise unknown("render mode", str(render_mode), self.metadata["render_modes"])
        self.render_mode = render_mode
        self.observation_space = AnyText()
        self.action_space = AnyText()
        self._session: Session | None = None
        self._moves: list[Move] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Starts on a fresh pair, or on `options["pair"]`. See docs/environments.md."""
        super().reset(seed=seed)
        options, known = options or {}, (*_OPTIONS[self._suite], *_FOR_ONE_EPISODE)
        if not isinstance(options, Mapping):
            raise EpisemError(f"Give reset's options as a dict, with any of the keys {', '.join(known)}.")
        if strangers := [name for name in options if name not in known]:
            raise unknown("reset option", str(strangers[0]), known)
        changed = {name: options[name] for name in _FOR_ONE_EPISODE if name in options}
        draws = replace(self._draws, **changed) if changed else self._draws
        drawn = (self._drawn_in_v2 if self._suite == "v2" else self._drawn_in_v1)(draws, options)
        self._session = self._open(*drawn, draws.protocol)
        self._moves = []
        if self.render_mode == "human":
            print_entry(transcript(self._session, self._moves)[-1])
        brief = self._session.brief
        return brief.request, {"system": brief.system, "tools": json.dumps(brief.tools)}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        session = self._started("step")
        if session.over:
            return "", 0.0, session.ended, not session.ended, {}
        move = read_action(action, session.schemas)
        # One refusal says that a turn held too many calls; thousands would overflow the space.
        replies = session.play(move)[: MAX_CALLS_PER_TURN + 1]
        self._moves.append(move)
        if self.render_mode == "human":
            print_entry(transcript(session, self._moves)[-1])
        observation = replies[0] if len(replies) == 1 else f"[{', '.join(replies)}]"
        if not session.over:
            return observation, 0.0, False, False, {}
        reward, info = self._scorer.score(session)
        return observation, reward, session.ended, not session.ended, info

    def render(self) -> Any:
        """In "ansi" mode, the transcript so far. In "human" mode, `reset` and `step` have printed it."""
        return "".join(transcript(self._started("render"), self._moves)) if self.render_mode == "ansi" else None

    def guide(self) -> Guide:
        """The current task's rule and reference calls, with no reply heard yet. See docs/environments.md."""
        if self._suite == "v2":
            raise EpisemError("Only the -v0 environments have a guide.")
        return Guide(self._started("guide").pair)

    def __getstate__(self) -> dict[str, Any]:
        """A session holds the world's tools, which cannot be pickled, so a copy plays the same moves again."""
        session = self._session
        return vars(self) | {
            "_session": session and (session.pair, session.condition, session.protocol),
            "_moves": list(self._moves),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_session"]:
            self._session = self._open(*state["_session"])
            for move in self._moves:
                self._session.play(move)

    def _drawn_in_v1(self, draws: Draws, options: Mapping[str, Any]) -> tuple[Pair, Condition]:
        if "pair" in options:
            pair = self._named_pair(options["pair"])
            hidden, recovery = options.get("hide", ()), options.get("recovery", False)
        else:
            _, pair = draws.pair(self.np_random, self._domains())
            hidden = options.get("hide", draws.mask(self.np_random, pair))
            recovery = options.get("recovery", draws.recovery(self.np_random))
        if not isinstance(hidden, list | tuple | set | frozenset) or recovery not in (False, True):
            raise EpisemError("Give the option `hide` as a list of paths, and `recovery` as True or False.")
        twin = options["twin"] if "twin" in options else draws.twin(self.np_random)
        return pair, Condition(twin, tuple(hidden), bool(recovery))

    def _drawn_in_v2(self, draws: Draws, options: Mapping[str, Any]) -> tuple[Pair, Condition]:
        random = self.np_random
        task = self._named_pair(options["pair"]) if "pair" in options else draws.task(random, self._domains())[1]
        setting = str(options.get("setting", draws.setting(random)))
        return task, Condition(options.get("twin", draws.twin(random)), setting=setting)

    def _open(self, pair: Pair, condition: Condition, protocol: TaskProtocol) -> Session:
        return open_session({pair.world: self._domain_named(pair.world)}, pair, condition, protocol)

    def _started(self, method: str) -> Session:
        if self._session is None:
            raise gymnasium.error.ResetNeeded(f"Call reset before {method}.")
        return self._session

    def _domains(self) -> list[Domain]:
        return [domain_of(type(self))]

    def _domain_named(self, world: str) -> Domain:
        domains = {domain.name: domain for domain in self._domains()}
        if world not in domains:
            raise EpisemError(f"This environment plays pairs of {', '.join(domains)}, not of {world!r}.")
        return domains[world]

    def _named_pair(self, wanted: str | Pair) -> Pair:
        domain = self._domain_named(wanted.world if isinstance(wanted, Pair) else str(wanted).partition("/")[0])
        if not isinstance(wanted, Pair):
            known = tasks_of(domain) if self._suite == "v2" else domain.pairs
            if wanted not in known:
                raise unknown("pair", wanted, known)
            wanted = known[wanted]
        if suite_of(wanted) != self._suite:
            raise EpisemError(
                f"{wanted.id} is of suite {suite_of(wanted)}. Use {gym_id(wanted.world, suite_of(wanted))}."
            )
        require_valid(domain, wanted)
        return wanted


_DOMAINS: dict[type[World], Domain] = {}


def domain_of(world: type[World]) -> Domain:
    if world not in _DOMAINS:
        standard_names: dict[ToolKind, str] = {
            "ask": world.ask_tool,
            "escalate": world.escalate_tool,
            "lookup": world.lookup_tool,
        }
        _DOMAINS[world] = Domain(world.name, world.role, world.families, standard_names, world.suite)
    return _DOMAINS[world]
