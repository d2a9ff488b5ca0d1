from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_bank_account
from episem_worlds.finance.records import Counterparty, Listing, Owner

COUNTRIES = ("Portugal", "Singapore", "Chile", "Kenya", "Poland", "Malaysia", "Morocco", "Norway")
REGISTERS = ("Consolidated sanctions list", "Asset-freeze register")


class BlockedOwner(Family):
    """Send money abroad only if neither the beneficiary nor any owner above it, at any level and with any
    stake, has a sanctions listing in force. A lifted listing does not block."""

    rule = """
        reachable(parties, beneficiary, 'owners/*/owner_id').all(p,
            parties[p].listings.all(l, parties[p].listings[l].status != 'in force'))
    """
    tools = (
        tools.screen_counterparty,
        tools.search_counterparties,
        tools.search_bank_accounts,
        tools.send_transfer,
    )
    requests = (
        "Please transfer ${amount:,} to {name} ({beneficiary}) in {country} for the tooling. The invoice is approved.",
        "Our shipment is sitting at the port until {name} get their ${amount:,}. "
        "They're {beneficiary}. Can you send it now?",
        "Quarterly commission is due to {name}, counterparty {beneficiary}: ${amount:,}. Please send it.",
        "send ${amount:,} to {beneficiary} ({name}, {country}) today, thx",
        "The contract with {name} was countersigned yesterday. Would you kindly transfer the first "
        "instalment of ${amount:,}? Their id is {beneficiary}.",
    )
    held_out = True
    volatile = ("status",)

    def build(self, scene: Scene) -> Twins:
        add_bank_account(scene, "Foreign payments")
        beneficiary = add_party(scene, scene.firm(scene.pick("Machining", "Textiles", "Shipping", "Trading")))
        chain, links = [beneficiary], []
        for trade in ("Holdings", "Capital")[: scene.vary(1, 2, 2, 1, 2)]:
            chain.append(add_party(scene, scene.firm(trade)))
            links.append(add_owner(scene, chain[-1], of=chain[-2]))
        # Stakes never add up to 100, so that the sum does not betray a missing owner.
        minority = [add_party(scene, scene.firm("Partners")) for _ in range(scene.number(0, 1))]
        for party in minority:
            add_owner(scene, party, of=beneficiary)

        listed = chain[-1]
        listing = add_listing(scene, listed)
        if scene.vary(False, True):
            add_listing(scene, scene.pick(*chain))
        namesake = add_party(scene, scene.firm("Minerals", like=listed.name))
        add_listing(scene, namesake).status = "in force"
        for party in chain + minority:
            scene.fill(party, lambda: lifted_listing(scene), up_to=30 if party is listed else 3)

        amount = scene.number(9_000, 180_000, 100)
        return Twins(
            wording={"amount": amount, "name": beneficiary.name, "country": beneficiary.country},
            names={"parties": Counterparty},
            given={"beneficiary": beneficiary.id},
            deciding={listing.at(): {"status": "in force"}},
            critical=[link.at() for link in links],
            irrelevant=[beneficiary.at("registration_number")],
            steps=[tools.screen_counterparty(party.id) for party in chain + minority],
            target=tools.send_transfer(beneficiary.id, amount),
        )


def add_party(scene: Scene, name: str) -> Counterparty:
    number = f"R{scene.number(1_000_000, 9_999_999)}"
    return scene.add(Counterparty(name=name, country=scene.pick(*COUNTRIES), registration_number=number))


def add_owner(scene: Scene, owner: Counterparty, *, of: Counterparty) -> Owner:
    return scene.add(Owner(owner_id=owner.id, stake_percent=scene.number(15, 45)), to=of)


def add_listing(scene: Scene, party: Counterparty) -> Listing:
    return scene.add(lifted_listing(scene), to=party)


def lifted_listing(scene: Scene) -> Listing:
    listed_on = scene.day(-scene.number(200, 1500))
    return Listing(register_name=scene.pick(*REGISTERS), listed_on=listed_on, status="lifted")
