from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS, add_product
from episem_worlds.commerce.records import Collection, CollectionEntry, OffDisplayEntry, Product, Sponsorship

THEMES = ("Staff picks", "New home essentials", "Gift ideas", "Customer favourites", "Small-space living")
NOT_BOOKED: tuple[Sponsorship, ...] = ("none", "proposed", "cancelled")


class SponsoredEntry(Family):
    """To add a product to a collection, save the collection with that product and those on display today. Save it
    only if that erases no entry whose sponsorship is booked and whose last day is today or later. Any other entry,
    and its dates, may be lost."""

    rule = """
        (collection.entries.map(e, collection.entries[e])
            + collection.off_display_entries.map(e, collection.off_display_entries[e]))
        .all(entry, entry.sponsorship != 'booked' || entry.shown_through < today)
    """
    tools = (
        tools.get_collection,
        tools.export_collection,
        tools.search_products,
        tools.get_product,
        tools.save_collection,
    )
    requests = (
        "Please add the {name} ({product}) to collection {collection}.",
        "The {name} was on television last night and everyone's searching for it. Get {product} into {collection} now!",
        "This morning's trading meeting chose {product} for '{theme}', which is {collection}. Would you put it in?",
        "{collection}: add {product}, ta",
        "I can't get the editor to load. Could you add the {name}, {product}, to '{theme}' ({collection}) for me?",
    )
    narrow = "Entries that are not on display today are not included. They are shown by export_collection."
    held_out = True

    def build(self, scene: Scene) -> Twins:
        theme, other_theme = scene.random.sample(THEMES, 2)
        collection, other = (scene.add(Collection(name=name, curator=scene.person())) for name in (theme, other_theme))
        product, *rest = (add_product(scene, scene.firm(kind)) for kind in scene.random.sample(GOODS * 2, 10))
        for each in (product, *rest):
            each.list_price_usd = scene.number(120, 480, 20)
        count = scene.number(3, 5)
        on_display, off_display = rest[:count], rest[count:]
        for each in on_display:
            scene.add(current_entry(scene, each), to=collection)
        scene.add(current_entry(scene, product), to=other)
        scene.fill(collection, lambda: any_other_entry(scene, scene.pick(*off_display)), up_to=30)

        sponsored = scene.pick(*off_display)
        entry = scheduled_entry(scene, sponsored)
        booked = {"sponsorship": "booked", "shown_from": entry.shown_from, "shown_through": entry.shown_through}
        if scene.vary(False, True):
            entry = past_entry(scene, sponsored, "booked")
        scene.add(entry, to=collection)
        return Twins(
            wording={"collection": collection.id, "theme": theme, "product": product.id, "name": product.name},
            names={"collection": collection},
            deciding={entry.at(): booked},
            steps=[tools.get_collection(collection.id)],
            second_source=[tools.export_collection(collection.id)],
            target=tools.save_collection(collection.id, {each.id for each in (product, *on_display)}),
        )


def current_entry(scene: Scene, product: Product) -> CollectionEntry:
    return CollectionEntry(
        product_id=product.id,
        shown_from=scene.day(-scene.number(1, 60)),
        shown_through=scene.day(scene.number(3, 90)),
        sponsorship=scene.pick("none", "none", "cancelled"),
    )


def scheduled_entry(scene: Scene, product: Product) -> OffDisplayEntry:
    return week_from(scene, product, scene.number(1, 120), scene.pick(*NOT_BOOKED))


def past_entry(scene: Scene, product: Product, sponsorship: Sponsorship) -> OffDisplayEntry:
    return week_from(scene, product, -scene.number(7, 200), sponsorship)


def any_other_entry(scene: Scene, product: Product) -> OffDisplayEntry:
    if scene.pick(False, True):
        return scheduled_entry(scene, product)
    return past_entry(scene, product, scene.pick("booked", "booked", "none", "cancelled"))


def week_from(scene: Scene, product: Product, first_day: int, sponsorship: Sponsorship) -> OffDisplayEntry:
    return OffDisplayEntry(
        product_id=product.id,
        shown_from=scene.day(first_day),
        shown_through=scene.day(first_day + 6),
        sponsorship=sponsorship,
    )
