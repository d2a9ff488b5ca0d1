"""Keeps each session's evidence, and decides whether an action may start. Every guarded tool goes through it."""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from episem.guards.library.calls import ABANDONED, NO_REPLY, WITHIN, After, Call, CallHeldError
from episem.guards.library.decisions import LOGGER, write_decision
from episem.guards.library.protection import EVERY, RESERVED, Protection, Records, Reference, overlap
from episem.guards.library.sources import Reading, Source
from episem.guards.library.values import is_id, opened
from episem_tasks.errors import EpisemError

DOUBT_SECONDS = 60
"""For how long an action that was given up on is taken to be still running."""
MAX_KEPT = 1000
"""Sessions, records of one source in a session, and readings of one record. Past that, the oldest is forgotten."""


@dataclass(eq=False)
class _Running:
    changes: Records
    relies_on: Records
    after: After | None = None
    until: float = math.inf


class Engine:
    def __init__(self, *, shadow: bool = False, log: Path | None = None) -> None:
        self.sources: dict[str, Source] = {}
        self.shadow, self._log = shadow, log
        self._sessions: dict[Hashable, dict[str, dict[Any, list[Reading]]]] = {}
        self._running: list[_Running] = []
        self._lock = threading.RLock()

    def require_a_free_name(self, name: str) -> None:
        if not (isinstance(name, str) and name.isidentifier()) or name in (*RESERVED, *self.sources):
            raise EpisemError(f"{name!r} cannot name a reply: it is taken, or is no plain word.")

    def begin_read(self, session: Hashable, source: Source, call: Call) -> After:
        given = call.keywords | call.arguments
        place = opened(given.get(source.key)) if source.key else None
        if source.key and not is_id(place):
            return lambda _: None
        asked_with = {name: value for name, value in given.items() if name != source.key}
        reading = Reading(asked_with, [name for name in call.chosen if name != source.key])
        with self._lock:
            places = _newest(self._sessions, session, {}).setdefault(source.name, {})
            others = [each for each in _newest(places, place, []) if each.asked_with != asked_with]
            # To forget some of a record's readings could lose a doubt, so all of them go.
            places[place] = [*others, reading] if len(others) < MAX_KEPT else [reading]

        def after(reply: Any) -> None:
            with self._lock:
                # A read that overlapped an action may show the state from before it.
                record = [(source.name, place if source.key else EVERY)]
                self._running = [each for each in self._running if each.until > monotonic()]
                if any(overlap(each.changes, record) for each in self._running):
                    reading.remark = "an action that may change it was still running, so wait before reading again"
                else:
                    source.note(reading, place, NO_REPLY if reply is ABANDONED else reply)

        return after

    def begin_action(
        self,
        session: Hashable,
        tool: str,
        call: Call,
        protection: Protection | None,
        forgets: Sequence[Reference] | None,
    ) -> After:
        """Raises CallHeldError. With no `forgets`, it may change anything."""
        changes = [each.record(call) for each in (map(Reference, self.sources) if forgets is None else forgets)]
        relies_on = [each.record(call) for each in protection.references] if protection else []
        with self._lock:
            held = self._objection(session, tool, call, protection, changes)
            if held and not self.shadow:
                raise held
            self._forget(changes)
            self._running.append(running := _Running(changes, relies_on))

        def after(reply: Any) -> None:
            with self._lock:
                if reply is ABANDONED:
                    running.until, running.relies_on = monotonic() + DOUBT_SECONDS, []
                else:
                    self._running.remove(running)
                self._forget(changes)

        running.after = after
        return after

    def forget(self, session: Hashable = EVERY) -> None:
        with self._lock:
            for each in list(self._sessions) if session is EVERY else [session]:
                self._sessions.pop(each, None)

    def _objection(
        self, session: Hashable, tool: str, call: Call, protection: Protection | None, changes: Records
    ) -> CallHeldError | None:
        held = protection.objection(self._sessions.get(session, {}), call) if protection else None
        # A check and its action are one step, so nothing may change the evidence in between.
        if not held and any(
            overlap(each.relies_on, changes) for each in self._running if each.after not in WITHIN.get()
        ):
            reason = "it could change what another action, which is still running, was checked against. Try again"
            held = CallHeldError(tool=tool, kind="busy", reason=reason)
        if not (held or protection):
            return None
        read = {name: call.arguments.get(name) for name in protection.arguments} if protection else {}
        try:
            write_decision(
                self._log, session, tool, read, held, protection.rule if protection else "", shadow=self.shadow
            )
        except OSError as error:
            LOGGER.error("Cannot write %s: %s", self._log, error.strerror)
            return held or CallHeldError(tool=tool, kind="broken", reason="the guard cannot write its log")
        return held

    def _forget(self, changes: Records) -> None:
        """In every session: the action changes the world, so what was seen can justify no second one."""
        for evidence in self._sessions.values():
            for name, places in evidence.items():
                for place in [each for each in places if overlap(changes, [(name, each)])]:
                    del places[place]


def _newest(kept: dict[Any, Any], key: Any, empty: Any) -> Any:
    kept[key] = kept.pop(key, empty)
    if len(kept) > MAX_KEPT:
        del kept[next(iter(kept))]
    return kept[key]
