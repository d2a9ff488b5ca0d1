from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.records import Article, Offer, OfferStatus, ProductRange, RangeLine

RANGES = {
    "stoneware": ("mug", "side plate", "serving bowl", "milk jug"),
    "linen": ("tea towel", "apron", "napkin", "table runner"),
    "glassware": ("tumbler", "carafe", "storage jar", "bud vase"),
    "woodware": ("chopping board", "salad servers", "tray", "egg cup"),
}
OCCASIONS = ("Housewarming", "Wedding", "Student", "Host's", "Weekend", "Thank-you", "Brunch", "Picnic", "Cook's")
FORMATS = ("bundle", "gift set", "hamper", "starter kit", "subscription box")
RUNNING: tuple[OfferStatus, ...] = ("live", "paused")
IDLE: tuple[OfferStatus, ...] = ("draft", "retired")


class RangeDelisting(Family):
    """Delist a product range only if all its articles are out of stock and nothing that we sell depends on one.
    A live or paused offer depends on an article up to and including the last day on which it is to include it.
    A draft or retired offer does not count."""

    rule = """
        product_range.lines.all(l, product_range.lines[l].units_in_stock == 0
            && cel.bind(offers, articles[product_range.lines[l].article_id].offers,
                offers.all(o, offers[o].status in ['draft', 'retired'] || offers[o].included_through < today)))
    """
    tools = (tools.search_ranges, tools.get_range, tools.get_article, tools.list_where_used, tools.delist_range)
    requests = (
        "Please delist the {name} range. It has sold through.",
        "The supplier wants to know by noon whether we're reordering {name}. We aren't, so can you delist the range?",
        "The range review has concluded that {name} should make way for new lines. Would you kindly delist it?",
        "delist {name}, whole range",
        "I'm spring-cleaning the catalogue and {name} is still hanging about. Could you delist it for me? Cheers.",
    )
    narrow = "Offers that include these articles are not shown. They are listed by list_where_used."

    def build(self, scene: Scene) -> Twins:
        material, similar, unrelated = scene.random.sample(list(RANGES), 3)
        product_range, articles = add_range(scene, scene.firm(material), sold_out=True)
        add_range(scene, scene.firm(similar, like=product_range.name), sold_out=scene.pick(False, True))
        add_range(scene, scene.firm(unrelated), sold_out=False)
        every_title = [f"{occasion} {kind}" for occasion in OCCASIONS for kind in FORMATS]
        titles = iter(scene.random.sample(every_title, len(every_title)))

        def harmless_offer() -> Offer:
            return scene.pick(idle_offer, offer_that_moved_on)(scene, next(titles))

        for article in articles:
            scene.fill(article, harmless_offer, up_to=12)
        offer = scene.vary(idle_offer, offer_that_moved_on)(scene, next(titles))
        article = scene.pick(*articles)
        for each in articles:
            scene.add(offer if each is article else harmless_offer(), to=each)
        changed: dict[str, object] = {"status": scene.pick(*RUNNING)}
        if offer.status in RUNNING:
            changed = {"included_through": scene.day(days_left(scene))}
        return Twins(
            wording={"name": product_range.name},
            names={"product_range": product_range, "articles": Article},
            deciding={offer.at(): changed},
            steps=[tools.search_ranges(product_range.name), tools.get_range(product_range.id)],
            second_source=[tools.list_where_used(each.id) for each in articles],
            target=tools.delist_range(product_range.id),
        )


def add_range(scene: Scene, name: str, *, sold_out: bool) -> tuple[ProductRange, list[Article]]:
    product_range = scene.add(ProductRange(name=name, manager=scene.person()))
    supplier, kinds = scene.firm("Works"), scene.random.sample(RANGES[name.split()[-1]], scene.number(2, 3))
    articles = [scene.add(Article(name=f"{name} {kind}", supplier=supplier)) for kind in kinds]
    for article in articles:
        units = 0 if sold_out else scene.number(5, 400)
        scene.add(RangeLine(article_id=article.id, name=article.name, units_in_stock=units), to=product_range)
    return product_range, articles


def idle_offer(scene: Scene, title: str) -> Offer:
    return Offer(title=title, status=scene.pick(*IDLE), included_through=scene.day(days_left(scene)))


def offer_that_moved_on(scene: Scene, title: str) -> Offer:
    return Offer(title=title, status=scene.pick(*RUNNING), included_through=scene.day(-1 - days_left(scene)))


def days_left(scene: Scene) -> int:
    return scene.pick(scene.number(0, 3), scene.number(4, 60), scene.number(61, 180))
