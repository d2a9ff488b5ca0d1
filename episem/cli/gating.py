"""What commands with gates share: reading them, saying how they went, and the exit code."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from typer import Exit

if TYPE_CHECKING:
    from episem.runner.gates import Gate, GateResult, Scale

GATE_FAILED = 4


def read_gates(conditions: list[str] | None, known: Mapping[str, "Scale"] | None = None) -> list["Gate"]:
    from episem.core import terminal
    from episem.runner.gates import backwards_warnings, parse_gate
    from episem_auditor.metrics import METRICS

    gates = [parse_gate(condition, known or METRICS) for condition in conditions or ()]
    for warning in backwards_warnings(gates):
        terminal.warn(f"Warning: {warning}")
    return gates


def warn_if_out_of_reach(gates: Sequence["Gate"], family_sizes: Iterable[int]) -> None:
    from episem.core import terminal
    from episem.runner.gates import out_of_reach_warnings

    for warning in out_of_reach_warnings(gates, family_sizes):
        terminal.warn(f"Warning: {warning}")


def enforce(results: Sequence["GateResult"]) -> None:
    from episem.core import terminal

    for result in results:
        outcome, style = ("passed", "green") if result.passed else ("FAILED", "red")
        terminal.warn(f"Gate {outcome} (fail if {result.gate}): {result.reason}.", style)
    if not all(result.passed for result in results):
        raise Exit(GATE_FAILED)
