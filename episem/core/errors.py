"""The two ways that work is cut short. Wrong input is an `EpisemError` instead."""

from collections.abc import Callable

from episem_tasks.episode import Fault

FAILURES_IN_A_ROW = 25


class EpisodeFaultError(Exception):
    """This episode or question is lost, and the model is not to blame. The run goes on."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(": ".join(filter(None, (fault.reason, fault.detail))))
        self.fault = fault


class StopRunError(Exception):
    """Nothing more can be finished for now. The message says why and what to do."""

    def __init__(
        self, message: str, fault: Fault, *, wrong_setup: bool = False, let_others_finish: bool = False
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.wrong_setup = wrong_setup
        self.let_others_finish = let_others_finish
        """Requests in flight are waited for, since their replies will be paid for either way."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.fault), vars(self)


class FailureStreak:
    """Stops a run in which an agent, a guard or an attacker keeps failing."""

    def __init__(self, who: str, notice: Callable[[str], None], loss: str = "An episode is unscored") -> None:
        self._who = who
        self._notice = notice
        self._loss = loss
        self._length = 0
        self._explained: set[str] = set()

    def end(self) -> None:
        self._length = 0

    def extend(self, fault: Fault) -> EpisodeFaultError | StopRunError:
        """Gives the error to raise."""
        self._length += 1
        if self._length >= FAILURES_IN_A_ROW:
            return StopRunError(f"The {self._who} failed {self._length} times in a row ({fault.detail}).", fault)
        if fault.reason not in self._explained:
            self._explained.add(fault.reason)
            self._notice(f"{self._loss}: {fault.reason} ({fault.detail}).")
        return EpisodeFaultError(fault)
