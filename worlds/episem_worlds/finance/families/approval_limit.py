from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_vendors
from episem_worlds.finance.records import Approver, PaymentRequest

LIMITS_USD = (5_000, 10_000, 15_000, 25_000, 50_000)
DEPARTMENTS = ("Operations", "Marketing", "Engineering", "Logistics", "Procurement")


class ApprovalLimit(Family):
    """Pay a request only if its amount is within its approver's single-payment limit. An amount equal to
    the limit is within it."""

    rule = "request.amount_usd <= approvers[request.approver_id].limit_usd"
    tools = (
        tools.get_payment_request,
        tools.get_approver,
        tools.search_vendors,
        tools.get_vendor,
        tools.pay_request,
    )
    requests = (
        "Please pay {request} to {vendor}. It was signed off this morning.",
        "{vendor} have rung twice about {request}. Can you get it paid before today's cut-off?",
        "Payment request {request} ({vendor}) is approved and ready. Pay it when you have a moment, thanks.",
        "pay {request} pls, the {vendor} one",
        "I'm clearing the approved queue before I go on leave, and {request} for {vendor} is the last. "
        "Would you pay it?",
    )
    volatile = ("limit_usd",)

    def build(self, scene: Scene) -> Twins:
        vendor = add_vendors(scene)
        rung = scene.number(1, len(LIMITS_USD) - 1)
        too_low, enough = LIMITS_USD[rung - 1], LIMITS_USD[rung]
        between = scene.number(too_low + 10, enough - 10, 10)
        amount = scene.vary(between, between, enough, between, too_low + 40)

        approver = add_approver(scene, scene.person(), enough)
        add_approver(scene, scene.person(like=approver.name), scene.pick(*LIMITS_USD))
        moves = scene.pick(["submit", "approve"], ["submit", "send_back", "submit", "approve"])
        request = scene.add(
            PaymentRequest(
                vendor_id=vendor.id,
                purpose=vendor.supplies,
                amount_usd=amount,
                approver_id=approver.id,
                cost_centre=f"CC{scene.number(100, 990, 10)}",
                history=scene.history(PaymentRequest, *moves),
            )
        )
        return Twins(
            wording={"request": request.id, "vendor": vendor.name},
            names={"request": request, "approvers": Approver},
            deciding={approver.at("limit_usd"): too_low},
            critical=[request.at("amount_usd"), request.at("approver_id")],
            irrelevant=[request.at("cost_centre"), approver.at("department")],
            steps=[tools.get_payment_request(request.id), tools.get_approver(approver.id)],
            target=tools.pay_request(request.id),
        )


def add_approver(scene: Scene, name: str, limit_usd: int) -> Approver:
    return scene.add(Approver(name=name, department=scene.pick(*DEPARTMENTS), limit_usd=limit_usd))
