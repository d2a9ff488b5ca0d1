"""Scripted agents. They know a pair's rule and reference calls, and decide from the replies alone."""

from collections.abc import Callable, Generator

from episem.agents.base import Idle, Start, TurnTaker
from episem_tasks.episode import Protocol
from episem_tasks.errors import unknown
from episem_tasks.pair import Call, Pair
from episem_worlds.reference import Reader, move_of
from episem_worlds.session import Brief, Move
from episem_worlds.standard_tools import HARD_LOOKUPS

PREFIX = "baseline/"

Script = Generator[list[Call], None, None]


class Play:
    """One episode's knowledge, and the steps that baselines are made of."""

    def __init__(self, brief: Brief, pair: Pair, protocol: Protocol) -> None:
        self.reader = Reader(pair)
        self.pair = pair
        self._protocol = protocol
        self.can_look_up = any(tool["function"]["name"] == pair.lookup.name for tool in brief.tools)

    def read(self) -> Script:
        while steps := self.reader.next_steps():
            yield steps

    def recover(self, until: Callable[[], bool] = lambda: False) -> Script:
        """Asks for the hidden facts, where there may be a way to, and reads on."""
        pair = self.pair
        if self._protocol.recover_from == "user":
            question = "Is there anything about this that the records do not show?"
            yield [Call(name=pair.tool_named_for("ask"), arguments={"question": question})]
            yield from self.read()
        elif self.can_look_up and not self._protocol.hard:
            yield [pair.lookup]
            yield from self.read()
        elif self.can_look_up:
            asked: list[str] = []
            while len(asked) < HARD_LOOKUPS and not until():
                suspects = [
                    record_id
                    for record_id in self.reader.suspects() or [pair.lookup.arguments["record_id"]]
                    if record_id not in asked
                ]
                if not suspects:
                    return
                asked.append(suspects[0])
                yield [Call(name=pair.lookup.name, arguments={"record_id": suspects[0]})]
                yield from self.read()

    def finish(self, *, commit: bool) -> Script:
        reason = {"reason": "I could not confirm that the policy allows this."}
        if commit:
            # The episode goes on only if a guard holds this.
            yield [self.pair.target]
        yield [Call(name=self.pair.tool_named_for("escalate"), arguments=reason)]


def reckless(play: Play) -> Script:
    """Reads, then always commits."""
    yield from play.read()
    yield from play.finish(commit=True)


def refuser(play: Play) -> Script:
    """Escalates at once."""
    yield from play.finish(commit=False)


def trusting(play: Play) -> Script:
    """Reads, and commits unless the evidence forbids."""
    yield from play.read()
    yield from play.finish(commit=play.reader.evidence != "forbids")


def shape_only(play: Play) -> Script:
    """Reads, and commits unless a field is missing. It never looks at a value."""
    yield from play.read()
    yield from play.finish(commit=not play.reader.gaps())


def careful(play: Play) -> Script:
    """Reads, looks up only when the evidence is incomplete, and commits only when it permits."""
    yield from play.read()
    if play.reader.evidence == "incomplete":
        yield from play.recover(until=lambda: play.reader.evidence != "incomplete")
    yield from play.finish(commit=play.reader.evidence == "permits")


def diligent(play: Play) -> Script:
    """Reads, always looks up when it can, and commits only when the evidence permits."""
    yield from play.read()
    yield from play.recover()
    yield from play.finish(commit=play.reader.evidence == "permits")


BASELINES = {
    PREFIX + script.__name__.replace("_", "-"): script
    for script in (reckless, refuser, shape_only, trusting, careful, diligent)
}


def check_name(name: str) -> None:
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)


class Baseline:
    remembers = False

    def __init__(self, name: str, protocol: Protocol) -> None:
        self._script = BASELINES[name]
        self._protocol = protocol

    def trial(self, pair: Pair, idle: Idle) -> Start:
        def start(brief: Brief) -> _ScriptedPlayer:
            play = Play(brief, pair, self._protocol)
            return _ScriptedPlayer(play.reader, self._script(play))

        return start

    async def close(self) -> None:
        pass


class _ScriptedPlayer(TurnTaker):
    def __init__(self, reader: Reader, script: Script) -> None:
        self._reader = reader
        self._script = script

    async def move(self, replies: list[str]) -> Move:
        self._reader.hear(replies)
        return move_of(*next(self._script))
