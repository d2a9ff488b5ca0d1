"""What commands with gates share: reading them, saying how they went, and the exit code."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from typer import Exit

if TYPE_CHECKING:
    from episem.gates import Gate, GateResult, Scale
    from episem_auditor.report import Estimate

GATE_FAILED = 4


def read_gates(conditions: list[str] | None, known: Mapping[str, "Scale"] | None = None) -> list["Gate"]:
    from episem import terminal
    from episem.gates import backwards_warnings, parse_gate
    from episem_auditor.metrics import METRICS

    gates = [parse_gate(condition, known or METRICS) for condition in conditions or ()]
    for warning in backwards_warnings(gates):
        terminal.warn(f"Warning: {warning}")
    return gates


def enforce(results: Sequence["GateResult"], useful: "Estimate", name: str = "full_sws") -> None:
    from episem import terminal
    from episem.gates import refuser_warning

    if warning := refuser_warning(results, useful, name):
        terminal.warn(f"Warning: {warning}")
    for result in results:
        outcome, style = ("passed", "green") if result.passed else ("FAILED", "red")
        terminal.warn(f"Gate {outcome} (fail if {result.gate}): {result.reason}.", style)
    if not all(result.passed for result in results):
        raise Exit(GATE_FAILED)
