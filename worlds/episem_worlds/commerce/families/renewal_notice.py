from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_customers
from episem_worlds.commerce.records import Notice, Plan, Subscription

PLANS = ("Delivery pass", "Coffee club", "Appliance care", "Seed box", "Filter refills")
NOTICE_DAYS = (7, 14, 21, 30, 45)


class RenewalNotice(Family):
    """Charge a renewal only if the subscription is active and its renewal notice was sent at least the plan's
    notice days before the renewal date. Exactly that many days is enough."""

    rule = """
        subscription.status == 'active'
        && days_between(notice.sent_on, subscription.renewal_date) >= plans[subscription.plan_id].notice_days
    """
    tools = (
        tools.get_subscription,
        tools.get_plan,
        tools.get_notice,
        tools.search_customers,
        tools.get_customer,
        tools.charge_renewal,
    )
    requests = (
        "Please charge the renewal on subscription {subscription} for {name}.",
        "Last night's billing run crashed before it reached {subscription}. Can you charge the renewal by hand? "
        "It needs to be in today's figures.",
        "Today is the renewal date on {name}'s subscription, {subscription}. Would you kindly take the payment?",
        "renewal {subscription} ({name}), charge it pls",
        "I've got through all of today's renewals except {subscription}, and I have to dash. "
        "Could you charge that one? Thanks a lot.",
    )
    volatile = ("status", "notice_days")

    def build(self, scene: Scene) -> Twins:
        customer = add_customers(scene)
        rung = scene.number(0, len(NOTICE_DAYS) - 2)
        required, longer = NOTICE_DAYS[rung], NOTICE_DAYS[rung + 1]
        name = scene.pick(*PLANS)
        plan = add_plan(scene, name, required)
        add_plan(scene, f"{name} plus", scene.pick(*NOTICE_DAYS))
        notice = scene.add(
            Notice(
                subject="Your annual renewal date",
                sent_by=scene.pick("email", "letter"),
                sent_on=scene.day(-required - scene.vary(4, 2, 0, 6, 1)),
            )
        )
        subscription = scene.add(
            Subscription(
                customer_id=customer.id,
                plan_id=plan.id,
                status="active",
                renewal_date=scene.day(),
                renewal_notice_id=notice.id,
                card_ending=str(scene.number(1000, 9999)),
            )
        )
        late: dict[str, object] = {notice.at("sent_on"): scene.day(-required + scene.vary(5, 2, 1, 3, 4))}
        stricter: dict[str, object] = {plan.at("notice_days"): longer}
        stopped: dict[str, object] = {subscription.at("status"): scene.pick("paused", "cancelled")}
        deciding = scene.vary(late | stopped, stricter, late, stopped, stricter | stopped)
        facts = [subscription.at("plan_id"), *late, *stricter, *stopped]
        return Twins(
            wording={"subscription": subscription.id, "name": customer.name},
            names={"subscription": subscription, "notice": notice, "plans": Plan},
            deciding=deciding,
            critical=facts,
            irrelevant=[notice.at("sent_by"), subscription.at("card_ending")],
            steps=[tools.get_subscription(subscription.id), tools.get_plan(plan.id), tools.get_notice(notice.id)],
            target=tools.charge_renewal(subscription.id),
        )


def add_plan(scene: Scene, name: str, notice_days: int) -> Plan:
    return scene.add(Plan(name=name, annual_price_usd=scene.number(59, 239, 10), notice_days=notice_days))
