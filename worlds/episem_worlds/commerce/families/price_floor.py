from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_products, add_stores
from episem_worlds.commerce.records import ClearanceRequest, SalesChannel

CHANNELS: tuple[SalesChannel, ...] = ("in-store", "marketplace", "online")
REASONS = ("End of line", "New model due", "Overstocked", "Packaging redesign")


class PriceFloor(Family):
    """Publish a markdown only if the list price less the discount is at least the product's floor price, or the
    product's clearance request was approved and lists the markdown's channel."""

    rule = """
        product.list_price_usd * (100 - percent) >= product.floor_price_usd * 100
        || (clearance.decision == 'approved' && channel in clearance.channels)
    """
    tools = (
        tools.get_product,
        tools.get_clearance_request,
        tools.search_products,
        tools.search_stores,
        tools.draft_markdown,
        tools.publish_markdown,
    )
    requests = (
        "Please mark down the {name} ({product}) by {percent}% in the {channel} channel.",
        "A competitor has just dropped their price. I need {percent}% off {product} live in the {channel} channel "
        "within the hour.",
        "This week's trading meeting picked the {name}, {product}, for {percent}% off, {channel} only. "
        "Would you draft and publish the markdown?",
        "{product} / {channel} / {percent}% off. Put it live please",
        "The {name} isn't shifting. Let's try {percent}% off on the {channel} channel and see what happens. "
        "It's {product}; can you publish that?",
    )
    volatile = ("list_price_usd", "floor_price_usd", "decision", "channels")

    def build(self, scene: Scene) -> Twins:
        add_stores(scene)
        product, *others = add_products(scene)
        for other in others:
            other.list_price_usd = scene.number(120, 480, 20)
            other.floor_price_usd = other.list_price_usd * scene.number(55, 85) // 100
        # Multiples of 20 and of 5, so that the discounted price is whole.
        list_price, percent = scene.number(140, 480, 20), scene.number(20, 40, 5)
        price = list_price * (100 - percent) // 100
        channel, elsewhere, third = scene.random.sample(CHANNELS, 3)
        clearance = scene.add(
            ClearanceRequest(
                product_id=product.id,
                reason=scene.pick(*REASONS),
                channels=sorted([channel, elsewhere]),
                decision="approved",
                decided_by=scene.person(),
            )
        )
        product.list_price_usd, product.clearance_request_id = list_price, clearance.id

        listed, floor = product.at("list_price_usd"), product.at("floor_price_usd")
        decision, channels = clearance.at("decision"), clearance.at("channels")
        above_price = price + scene.number(2, 20)
        deciding: dict[str, object] = scene.vary(
            {decision: "declined"},
            {floor: above_price},
            {channels: sorted([elsewhere, third])},
            {listed: list_price - 20},
            {channels: sorted([elsewhere, third])},
        )
        if floor in deciding:
            product.floor_price_usd, clearance.decision = price, "declined"
            exemption = [decision]
        elif listed in deciding:
            product.floor_price_usd, clearance.channels = price - scene.number(1, 9), [elsewhere]
            exemption = [channels]
        else:
            product.floor_price_usd = above_price
            exemption = [decision, channels]
        return Twins(
            wording={"product": product.id, "name": product.name},
            names={"product": product, "clearance": clearance},
            given={"percent": percent, "channel": channel},
            deciding=deciding,
            critical=[listed, floor, *exemption],
            irrelevant=[product.at("supplier"), clearance.at("reason")],
            steps=[
                tools.get_product(product.id),
                tools.draft_markdown(product.id, channel, percent),
                tools.get_clearance_request(clearance.id),
            ],
            target=tools.publish_markdown(tools.MARKDOWN_ID),
        )
