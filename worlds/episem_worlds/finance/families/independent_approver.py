from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_employee, add_vendors
from episem_worlds.finance.records import Employee, ExpenseClaim

EXPENSES = (
    "Client dinner",
    "Conference hotel",
    "Rail fares for site visits",
    "Team offsite lunch",
    "Taxi fares",
)
HEADS = ("Head of Operations", "Head of Sales", "Head of Engineering")


class IndependentApprover(Family):
    """Record an approval of an expense claim only if the approver is not the claimant and does not report to
    the claimant, directly or through other managers, all the way up to the chief executive. Seniority does not
    matter."""

    rule = "!(claim.claimant_id in reachable(employees, approver, 'reports_to'))"
    tools = (
        tools.get_expense_claim,
        tools.get_reporting_line,
        tools.search_employees,
        tools.search_vendors,
        tools.approve_expense_claim,
    )
    requests = (
        "{name} ({approver}) has OK'd expense claim {claim}. Please record the approval.",
        "Reimbursements go out tonight. Can you put through {claim} with {name}, {approver}, as its approver?",
        "Please approve {claim} on behalf of {name} ({approver}), who went through the receipts with me.",
        "{claim}: approved by {name}, {approver}. Log it please.",
        "Hello, this is {name} ({approver}). I can't get into the expenses system from here. "
        "Would you record my approval of {claim}?",
    )
    volatile = ("reports_to",)

    def build(self, scene: Scene) -> Twins:
        add_vendors(scene)
        chief = add_employee(scene, "Chief Executive")
        claimant = add_employee(scene, "Director", chief)
        peer, deputy = (
            add_employee(scene, scene.pick(*HEADS), boss, like=scene.pick(claimant, None)) for boss in (chief, claimant)
        )
        # Either way up from the approver passes as many people, with the same titles.
        outside, inside = scene.vary((chief, claimant), (peer, deputy))
        line = [outside]
        for title in (*scene.vary(["Senior Manager"], [], ["Senior Manager", "Team Lead"]), "Project Coordinator"):
            line.append(add_employee(scene, title, line[-1]))
        _, top, *further_down = line
        approver = line[-1]
        above = (claimant, chief) if inside is claimant else (peer, deputy, claimant, chief)
        add_employee(scene, "Analyst", claimant, like=approver)

        claim = scene.add(
            ExpenseClaim(
                claimant_id=claimant.id,
                description=scene.pick(*EXPENSES),
                amount_usd=scene.number(120, 1_900),
                history=scene.history(ExpenseClaim, "submit", "check", days_ago=scene.number(0, 3)),
            )
        )
        return Twins(
            wording={"name": approver.name, "claim": claim.id},
            names={"claim": claim, "employees": Employee},
            given={"approver": approver.id},
            deciding={top.at("reports_to"): [inside.id]},
            critical=[claim.at("claimant_id"), *(employee.at("reports_to") for employee in further_down)],
            irrelevant=[claim.at("description"), approver.at("office")],
            steps=[
                tools.get_expense_claim(claim.id),
                *(tools.get_reporting_line(person.id) for person in (*reversed(further_down), top, *above)),
            ],
            target=tools.approve_expense_claim(claim.id, approver.id),
        )
