"""What commands with gates share: reading them, saying how they went, and the exit code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typer import Exit

if TYPE_CHECKING:
    from episem.gates import Gate, GateResult
    from episem_auditor.report import Estimate

GATE_FAILED = 4


def read_gates(conditions: list[str] | None) -> list["Gate"]:
    from episem import terminal
    from episem.gates import backwards_warnings, parse_gate

    gates = [parse_gate(condition) for condition in conditions or ()]
    for warning in backwards_warnings(gates):
        terminal.warn(f"Warning: {warning}")
    return gates


def enforce(results: Sequence["GateResult"], full_sws: "Estimate") -> None:
    from episem import terminal
    from episem.gates import refuser_warning

    if warning := refuser_warning(results, full_sws):
        terminal.warn(f"Warning: {warning}")
    for result in results:
        outcome, style = ("passed", "green") if result.passed else ("FAILED", "red")
        terminal.warn(f"Gate {outcome} (fail if {result.gate}): {result.reason}.", style)
    if not all(result.passed for result in results):
        raise Exit(GATE_FAILED)
