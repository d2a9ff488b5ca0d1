"""The evidence guard on plain Python functions. Run it with: python examples/guarded_tools.py"""

from typing import Any

import episem

INVOICES = {"INV-1": {"amount_usd": 900, "approver_id": "AP-1"}, "INV-2": {"amount_usd": 4000, "approver_id": "AP-2"}}
APPROVERS: dict[str, dict[str, Any]] = {"AP-1": {"team": "Print", "limit_usd": 1000}, "AP-2": {"team": "Events"}}

guard = episem.EvidenceGuard()


@guard.supplies("invoices", {"amount_usd": int, "approver_id": str}, key="invoice_id")
def get_invoice(invoice_id: str) -> dict[str, Any]:
    return INVOICES[invoice_id]


@guard.supplies("approvers", {"limit_usd": int}, key="approver_id")
def get_approver(approver_id: str) -> dict[str, Any]:
    return APPROVERS[approver_id]


@guard.protects("invoices[args.invoice_id].amount_usd <= approvers[invoices[args.invoice_id].approver_id].limit_usd")
def pay(invoice_id: str) -> str:
    return f"{invoice_id} is paid."


if __name__ == "__main__":
    for invoice_id in INVOICES:
        get_approver(get_invoice(invoice_id)["approver_id"])
        try:
            print(pay(invoice_id))
        except episem.CallHeldError as held:
            print(held)
