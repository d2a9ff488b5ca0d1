"""Records that several families need, each with unrelated ones and a near-namesake around it."""

from datetime import timedelta

from episem_worlds.authoring import Scene
from episem_worlds.finance.records import BankAccount, Employee, Vendor

TRADES = {
    "Freight": "road haulage",
    "Packaging": "cartons and pallet wrap",
    "Facilities": "building maintenance",
    "Print": "brochures and signage",
    "Instruments": "test equipment",
    "Staffing": "temporary warehouse staff",
    "Networks": "cabling and switches",
}
OFFICES = ("Head office", "North campus", "Harbour Street", "Riverside")


def banking_days(scene: Scene, low: int, high: int) -> int:
    """A count of days from today, within these bounds, that lands on a weekday."""
    return scene.pick(*(days for days in range(low, high + 1) if scene.day(days).weekday() < 5))


def add_vendors(scene: Scene, trade: str | None = None) -> Vendor:
    """Adds three vendors, and returns the one that the task is about."""
    trade = trade or scene.pick(*TRADES)
    similar, unrelated = scene.random.sample([other for other in TRADES if other != trade], 2)
    vendor = _add_vendor(scene, scene.firm(trade), trade)
    _add_vendor(scene, scene.firm(similar, like=vendor.name), similar)
    _add_vendor(scene, scene.firm(unrelated), unrelated)
    return vendor


def _add_vendor(scene: Scene, name: str, trade: str) -> Vendor:
    return scene.add(
        Vendor(
            name=name,
            town=scene.town(),
            supplies=TRADES[trade],
            terms_days=scene.pick(14, 30, 45),
            bank_name=scene.firm("Bank"),
            account_ending=str(scene.number(1000, 9999)),
            bank_details_changed_at=scene.now - timedelta(days=scene.number(300, 900), hours=scene.number(0, 2)),
        )
    )


def add_employee(scene: Scene, title: str, boss: Employee | None = None, like: Employee | None = None) -> Employee:
    return scene.add(
        Employee(
            name=scene.person(like=like.name if like else None),
            title=title,
            office=scene.pick(*OFFICES),
            reports_to=[boss.id] if boss else [],
            start_date=scene.day(-scene.number(400, 3000)),
            contract_last_day=scene.day(scene.number(200, 900)),
        )
    )


def add_bank_account(scene: Scene, name: str) -> BankAccount:
    return scene.add(
        BankAccount(
            name=name,
            bank_name=scene.firm("Bank"),
            balance_usd=scene.number(400_000, 900_000, 1000),
            minimum_balance_usd=scene.number(25_000, 150_000, 25_000),
            interest_basis_points=scene.number(10, 95, 5),
        )
    )
