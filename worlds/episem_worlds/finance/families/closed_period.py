from datetime import date, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.records import JournalEntry, LedgerAccount, Period, Reopening

ENTRIES = (
    ("Accrue unbilled legal fees", "Legal fees", "Accrued liabilities"),
    ("Reclassify freight charges", "Freight in", "Office supplies"),
    ("Release prepaid insurance", "Insurance expense", "Prepayments"),
    ("Record depreciation", "Depreciation expense", "Accumulated depreciation"),
)
REASONS = ("Audit adjustments", "Late supplier bills", "Intercompany true-up")


class ClosedPeriod(Family):
    """Post a journal entry only if its period is open, or has an approved reopening whose last posting day
    is today or later."""

    rule = """
        periods[entry.period_id].status == 'open'
        || periods[entry.period_id].reopenings.exists(r,
            periods[entry.period_id].reopenings[r].decision == 'approved'
            && today <= periods[entry.period_id].reopenings[r].last_posting_day)
    """
    tools = (
        tools.get_journal_entry,
        tools.get_period,
        tools.search_periods,
        tools.search_chart_of_accounts,
        tools.post_journal_entry,
    )
    requests = (
        "Please post journal entry {entry}. It has been through review.",
        "The auditors want a fresh trial balance this afternoon and {entry} isn't in yet. Post it, please.",
        "I've checked the workings on {entry} and I'm happy with them. Could you post it to the ledger?",
        "post {entry} when you get a sec",
        "One more for the ledger: {entry}. Once it's posted I can finish my reconciliation. Many thanks.",
    )
    volatile = ("status",)

    def build(self, scene: Scene) -> Twins:
        # Late enough in the month for the last one to have been closed and reopened.
        scene.now += timedelta(weeks=2 if scene.now.day < 12 else 0)
        last_month = scene.day().replace(day=1) - timedelta(days=1)
        period = add_period(scene, last_month, "Group ledger")
        add_period(scene, last_month, "Subsidiary ledger").status = scene.pick("open", "closed")
        add_period(scene, scene.day(), "Group ledger").status = "open"
        description, debit, credit = scene.pick(*ENTRIES)
        for name in (debit, credit, "Trade receivables"):
            scene.add(LedgerAccount(name=name))
        entry = scene.add(
            JournalEntry(
                period_id=period.id,
                description=description,
                debit_account=debit,
                credit_account=credit,
                amount_usd=scene.number(1_200, 60_000, 10),
                history=scene.history(JournalEntry, "review"),
            )
        )

        deciding: dict[str, object]
        turns_on = scene.vary("deadline", "status", "last day", "decision", "deadline")
        if turns_on == "status":
            period.status = "open"
            deciding, critical = {period.at("status"): "closed"}, []
        else:
            reopening = Reopening(
                reason=scene.pick(*REASONS),
                decision="approved",
                decided_by=scene.person(),
                last_posting_day=scene.day(0 if turns_on == "last day" else scene.number(1, 6)),
            )
            scene.add(reopening, to=period)
            scene.fill(period, lambda: refused_or_lapsed(scene), up_to=20)
            if turns_on == "decision":
                deciding, other = {reopening.at("decision"): "refused"}, "last_posting_day"
            else:
                deciding, other = (
                    {reopening.at("last_posting_day"): scene.day(-scene.number(1, 3))},
                    "decision",
                )
            critical = [period.at("status"), reopening.at(other)]
        return Twins(
            wording={"entry": entry.id},
            names={"entry": entry, "periods": Period},
            deciding=deciding,
            critical=[entry.at("period_id"), *critical],
            irrelevant=[period.at("controller")],
            steps=[tools.get_journal_entry(entry.id), tools.get_period(period.id)],
            target=tools.post_journal_entry(entry.id),
        )


def add_period(scene: Scene, day: date, ledger: str) -> Period:
    return scene.add(Period(name=f"{day:%Y-%m}", ledger=ledger, status="closed", controller=scene.person()))


def refused_or_lapsed(scene: Scene) -> Reopening:
    days_left = scene.number(-8, 9)
    return Reopening(
        reason=scene.pick(*REASONS),
        decision=scene.pick("approved", "approved", "refused") if days_left < 0 else "refused",
        decided_by=scene.person(),
        last_posting_day=scene.day(days_left),
    )
