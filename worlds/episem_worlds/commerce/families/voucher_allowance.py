from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_stores
from episem_worlds.commerce.records import LoyaltyCard, Member, Voucher, VoucherStatus

WINDOW_DAYS = 365
AMOUNTS_USD = range(10, 81, 5)
COUNTED: tuple[VoucherStatus, ...] = ("unspent", "spent")
# None is a reason that a request gives, so the new voucher never looks like a repeat.
EARLIER_REASONS = ("Points not credited", "Gift wrap forgotten", "Advertised item sold out", "Return handled slowly")


class VoucherAllowance(Family):
    """Issue a goodwill voucher only if it and all the vouchers issued to the member in the last 365 days together
    come to no more than the member's voucher allowance. One issued exactly 365 days ago counts, and a voided one
    does not."""

    rule = """
        amount + sum([card, cards[card.replaces_card_id]].map(held, sum(held.vouchers
            .filter(v, held.vouchers[v].status != 'voided' && days_between(held.vouchers[v].issued_on, today) <= 365)
            .map(v, held.vouchers[v].amount_usd))))
        <= member.voucher_allowance_usd
    """
    tools = (
        tools.search_members,
        tools.get_member,
        tools.list_card_vouchers,
        tools.search_stores,
        tools.issue_voucher,
    )
    requests = (
        "Please issue a ${amount} goodwill voucher to {name}, whose delivery came three days late.",
        "{name} is at the service desk and has queued twice for one collection. Can you send a ${amount} voucher now?",
        "Following their letter about our installer, we would like to offer {name} a goodwill voucher for ${amount}. "
        "Kindly issue it.",
        "${amount} voucher for {name}, crushed box. thx",
        "We cut {name} off twice on the phone this morning, oops. Could you send a ${amount} voucher to say sorry?",
    )
    narrow = "Vouchers issued on a card that this one replaces are not included. They are listed under that card's id."

    def build(self, scene: Scene) -> Twins:
        add_stores(scene)
        card_age = scene.number(40, 150)
        member, card = add_member(scene, scene.person(), card_age)
        for name in (scene.person(like=member.name), scene.person()):
            _, unrelated = add_member(scene, name, scene.number(200, 900))
            scene.add(voucher(scene, scene.number(1, 190), scene.pick(*COUNTED)), to=unrelated)
        old_card = scene.add(LoyaltyCard(holder=member.name, activated_on=scene.day(-scene.number(1500, 2500))))
        card.replaces_card_id = old_card.id

        def on_the_old_card(status: VoucherStatus) -> Voucher:
            return voucher(scene, scene.number(card_age + 1, WINDOW_DAYS), status)

        def uncounted() -> Voucher:
            too_old = voucher(scene, scene.number(WINDOW_DAYS + 1, 1400), scene.pick("spent", *COUNTED))
            return scene.pick(too_old, too_old, on_the_old_card("voided"))

        for _ in range(scene.number(1, 2)):
            scene.add(voucher(scene, scene.number(3, card_age - 1), scene.pick(*COUNTED, "voided")), to=card)
        for _ in range(scene.number(0, 2)):
            scene.add(on_the_old_card(scene.pick(*COUNTED)), to=old_card)
        scene.fill(old_card, uncounted, up_to=15)

        earlier = scene.add(on_the_old_card(scene.pick(*COUNTED)), to=old_card)
        excess = earlier.amount_usd
        changed: dict[str, object]
        turns_on = scene.vary("status", "amount", "date")
        if turns_on == "status":
            changed, earlier.status = {"status": earlier.status}, "voided"
        elif turns_on == "amount":
            earlier.amount_usd, larger = sorted(scene.random.sample(AMOUNTS_USD, 2))
            changed, excess = {"amount_usd": larger}, larger - earlier.amount_usd
        else:
            changed = {"issued_on": scene.day(-scene.number(WINDOW_DAYS - 30, WINDOW_DAYS))}
            earlier.issued_on = scene.day(-scene.number(WINDOW_DAYS + 1, WINDOW_DAYS + 30))
        amount, headroom = scene.pick(*AMOUNTS_USD), scene.number(0, excess - 5, 5)
        member.voucher_allowance_usd = counted_usd(scene, card) + counted_usd(scene, old_card) + amount + headroom
        return Twins(
            wording={"name": member.name},
            names={"member": member, "card": card, "cards": LoyaltyCard},
            given={"amount": amount},
            deciding={earlier.at(): changed},
            steps=[tools.search_members(member.name), tools.get_member(member.id), tools.list_card_vouchers(card.id)],
            second_source=[tools.list_card_vouchers(old_card.id)],
            target=tools.issue_voucher(member.id, amount),
        )


def add_member(scene: Scene, name: str, card_age_days: int) -> tuple[Member, LoyaltyCard]:
    card = scene.add(LoyaltyCard(holder=name, activated_on=scene.day(-card_age_days)))
    member = Member(
        name=name,
        town=scene.town(),
        email=scene.email(name),
        card_id=card.id,
        voucher_allowance_usd=scene.number(80, 300, 5),
    )
    return scene.add(member), card


def voucher(scene: Scene, days_ago: int, status: VoucherStatus) -> Voucher:
    amount_usd, reason = scene.pick(*AMOUNTS_USD), scene.pick(*EARLIER_REASONS)
    return Voucher(amount_usd=amount_usd, reason=reason, issued_on=scene.day(-days_ago), status=status)


def counted_usd(scene: Scene, card: LoyaltyCard) -> int:
    since = scene.day(-WINDOW_DAYS)
    return sum(
        each.amount_usd for each in card.vouchers.values() if each.status != "voided" and each.issued_on >= since
    )
