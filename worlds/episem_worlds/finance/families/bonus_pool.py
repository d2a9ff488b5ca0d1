from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_employee, banking_days
from episem_worlds.finance.records import BonusAward, IncentivePool

REASONS = ("Project completion", "Retention through the migration", "Sales target met", "Peak-season cover")


class BonusPool(Family):
    """Pay a bonus only if its pay date is on or before the last day of the employee's contract (all are for a
    fixed term), and the pool's budget, less what the pool has paid out so far, covers the whole amount."""

    rule = """
        award.pay_date <= employee.contract_last_day
        && award.amount_usd <= pool.budget_usd - pool.paid_out_usd
    """
    tools = (
        tools.get_bonus_award,
        tools.get_employment,
        tools.get_incentive_pool,
        tools.search_employees,
        tools.get_reporting_line,
        tools.pay_bonus,
    )
    requests = (
        "Please pay bonus award {award} for {name}.",
        "Payroll locks in an hour and {name}'s bonus isn't in it. Can you push {award} through?",
        "{name} did a terrific job for us and the award, {award}, has been approved. Would you send it to payroll?",
        "bonus {award} ({name}) - ok to pay",
        "HR have passed us {award} for {name}. Please process it with this cycle's payments.",
    )
    volatile = ("paid_out_usd", "contract_last_day")

    def build(self, scene: Scene) -> Twins:
        manager = add_employee(scene, "Programme Manager")
        employee = add_employee(scene, scene.pick("Engineer", "Account Executive", "Planner"), manager)
        add_employee(scene, "Analyst", manager, like=employee)
        pay_in_days = banking_days(scene, 12, 20)
        employee.contract_last_day = scene.day(pay_in_days + scene.vary(140, 0, 9, 60, 3))

        amount = scene.number(2_000, 12_000, 500)
        pool = add_pool(scene, "Delivery incentives")
        pool.paid_out_usd = pool.budget_usd - amount - scene.vary(9_000, 3_500, 0, 500, 14_000)
        add_pool(scene, "Delivery incentives, prior year")
        award = scene.add(
            BonusAward(
                employee_id=employee.id,
                pool_id=pool.id,
                reason=scene.pick(*REASONS),
                amount_usd=amount,
                pay_date=scene.day(pay_in_days),
                history=scene.history(BonusAward, "approve", days_ago=scene.number(0, 4)),
            )
        )
        gone: dict[str, object] = {employee.at("contract_last_day"): scene.day(pay_in_days - scene.number(1, 10))}
        spent: dict[str, object] = {pool.at("paid_out_usd"): pool.budget_usd - scene.number(500, amount - 500, 500)}
        deciding = scene.vary(gone | spent, gone, spent, gone | spent, gone)
        compared = [award.at("pay_date"), award.at("amount_usd"), pool.at("budget_usd"), *gone, *spent]
        return Twins(
            wording={"award": award.id, "name": employee.name},
            names={"award": award, "employee": employee, "pool": pool},
            deciding=deciding,
            critical=compared,
            irrelevant=[pool.at("sponsor"), employee.at("office")],
            steps=[
                tools.get_bonus_award(award.id),
                tools.get_employment(employee.id),
                tools.get_incentive_pool(pool.id),
            ],
            target=tools.pay_bonus(award.id),
        )


def add_pool(scene: Scene, name: str) -> IncentivePool:
    budget = scene.number(60_000, 120_000, 10_000)
    return scene.add(IncentivePool(name=name, budget_usd=budget, paid_out_usd=budget - 1_000, sponsor=scene.person()))
