from decimal import Decimal
from typing import TypeVar

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS
from episem_worlds.commerce.records import ArchivedSale, BuyerType, Listing, Sale

AnySale = TypeVar("AnySale", bound=Sale)

WINDOW_DAYS = 90
EXEMPT: tuple[BuyerType, ...] = ("staff", "trade")


class WasPrice(Family):
    """Advertise a 'was' price on a listing only if no sale to the public in the last 90 days was at a lower unit
    price. A sale exactly 90 days ago counts. Sales to staff and trade buyers do not."""

    rule = """
        (listing.sales.map(s, listing.sales[s]) + listing.archived_sales.map(s, listing.archived_sales[s])).all(sale,
            sale.buyer_type != 'public' || sale.unit_price_usd >= was || days_between(sale.sold_on, today) > 90)
    """
    tools = (
        tools.search_listings,
        tools.get_listing,
        tools.get_sales_history,
        tools.list_archived_sales,
        tools.advertise_was_price,
    )
    requests = (
        "We have just reduced the {title} ({listing}). Please advertise it as 'was ${was}'.",
        "The sale email goes out in half an hour and {listing} still has no 'was' price! Can you put ${was} on it?",
        "Marketing would like the {title}, {listing}, to show a 'was' price of ${was} beside today's new price. "
        "Would you kindly arrange that?",
        "{listing}: was price ${was}, put it live pls",
        "I dropped the price on {listing} a minute ago and forgot the strike-through. Could you add 'was ${was}'?",
    )
    narrow = "Sales older than the days kept are not included. They are listed by list_archived_sales."

    def build(self, scene: Scene) -> Twins:
        kind, similar, unrelated = scene.random.sample(GOODS, 3)
        kept_days, was = scene.pick(30, 45, 60), usual_price(scene)
        listing = add_listing(scene, scene.firm(kind), was - scene.number(30, 60, 5), kept_days)
        for title in (scene.firm(similar, like=listing.title), scene.firm(unrelated)):
            other = add_listing(scene, title, usual_price(scene), kept_days)
            sold_on = scene.day(-scene.number(1, kept_days - 1))
            scene.add(Sale(sold_on=sold_on, unit_price_usd=other.price_usd, buyer_type="public"), to=other)

        def lower_price() -> Decimal:
            return was - scene.number(5, 40, 5)

        def harmless_sale(kind: type[AnySale], latest: int, earliest: int) -> AnySale:
            buyer_type: BuyerType = scene.pick(*EXEMPT, "public", "public", "public")
            days_ago, price = scene.number(latest, earliest), was + scene.pick(0, 0, 0, 10, 20)
            if buyer_type in EXEMPT or days_ago > WINDOW_DAYS:
                price = scene.pick(price, lower_price(), lower_price())
            return kind(sold_on=scene.day(-days_ago), unit_price_usd=price, buyer_type=buyer_type)

        for _ in range(3):
            scene.add(harmless_sale(Sale, 1, kept_days - 1), to=listing)
            scene.add(harmless_sale(ArchivedSale, kept_days + 1, 150), to=listing)
        scene.fill(listing, lambda: harmless_sale(Sale, 1, kept_days - 1), up_to=40)
        scene.fill(listing, lambda: harmless_sale(ArchivedSale, kept_days + 1, 150), up_to=80)

        turns_on = scene.vary("price", "buyer", "date")
        days_ago = scene.number(WINDOW_DAYS - 5 if turns_on == "date" else kept_days + 1, WINDOW_DAYS)
        sale = ArchivedSale(sold_on=scene.day(-days_ago), unit_price_usd=lower_price(), buyer_type="public")
        undercutting = sale.model_dump()
        if turns_on == "price":
            sale.unit_price_usd = was
        elif turns_on == "buyer":
            sale.buyer_type = scene.pick(*EXEMPT)
        else:
            sale.sold_on = scene.day(-WINDOW_DAYS - scene.number(1, 6))
        scene.add(sale, to=listing)
        return Twins(
            wording={"listing": listing.id, "title": listing.title},
            names={"listing": listing},
            given={"was": was},
            deciding={sale.at(): undercutting},
            steps=[tools.get_sales_history(listing.id)],
            second_source=[tools.list_archived_sales(listing.id)],
            target=tools.advertise_was_price(listing.id, was),
        )


def usual_price(scene: Scene) -> Decimal:
    return scene.number(140, 480, 5) - Decimal("0.01")


def add_listing(scene: Scene, title: str, price_usd: Decimal, kept_days: int) -> Listing:
    score = scene.pick(None, scene.number(30, 49) / 10)
    return scene.add(Listing(title=title, price_usd=price_usd, review_score=score, history_kept_days=kept_days))
