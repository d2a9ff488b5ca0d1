from functools import partial

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_product, add_stores
from episem_worlds.commerce.records import Component, Lot, Product, Recall

ASSEMBLIES = {
    "bedside lamp": ("bulb holder", "mains cord", "inline switch"),
    "high chair": ("harness buckle", "tray latch", "leg bracket"),
    "electric kettle": ("heating element", "lid hinge", "power base"),
    "kick scooter": ("folding clamp", "brake lever", "front fork"),
}
REASONS = ("Cracking reported in use", "Material out of specification", "Overstated test results", "Loose fixings")


class RecalledBatch(Family):
    """Transfer a production lot to a store only if no recall in force covers the lot's own batch or the batch of
    any of its components. A recall covers its product's batch numbers from first to last, both included. A
    withdrawn recall does not block."""

    rule = """
        ([lot] + lot.components.map(c, lot.components[c])).all(batch,
            cel.bind(recalls, products[batch.product_id].recalls,
                recalls.all(r, recalls[r].status == 'withdrawn'
                    || batch.batch_number < recalls[r].first_batch
                    || batch.batch_number > recalls[r].last_batch)))
    """
    tools = (
        tools.trace_lot,
        tools.list_recalls,
        tools.search_products,
        tools.search_stores,
        tools.transfer_lot,
    )
    requests = (
        "Please transfer lot {lot} to our {store} store, {store_id}.",
        "The {product} has sold out at {store} and they're turning people away. Get {lot} over to {store_id} today!",
        "For the window display next week, would you arrange the transfer of {lot} ({product}) to {store}, {store_id}?",
        "{lot} -> {store_id} ({store}), whole lot. ta",
        "Replenishment has allocated lot {lot} to {store} ({store_id}). It's been through inspection, "
        "so please book the transfer.",
    )
    held_out = True
    volatile = ("status", "first_batch", "last_batch")

    def build(self, scene: Scene) -> Twins:
        store = add_stores(scene)
        kind = scene.pick(*ASSEMBLIES)
        part_kinds = scene.random.sample(ASSEMBLIES[kind], scene.number(2, 3))
        finished, *parts = (add_product(scene, scene.firm(each)) for each in (kind, *part_kinds))
        lot = scene.add(
            Lot(
                product_id=finished.id,
                batch_number=scene.number(300, 900),
                units=scene.number(24, 120, 12),
                rack=f"R{scene.number(10, 60)}",
                history=scene.history(Lot, "inspect", "put_away", days_ago=scene.number(3, 20)),
            )
        )
        components = [
            scene.add(Component(product_id=part.id, batch_number=scene.number(300, 900)), to=lot) for part in parts
        ]
        # Two near misses: the right part in other batches, and the right batch of a namesake.
        add_recall(scene, parts[1], around=components[1].batch_number + scene.pick(-120, -70, 70, 120))
        namesake = add_product(scene, scene.firm("wall bracket", like=parts[0].name))
        add_recall(scene, namesake, around=components[0].batch_number)

        in_the_lot_itself = scene.vary(False, False, False, True, False)
        product = finished if in_the_lot_itself else parts[0]
        batch = lot if in_the_lot_itself else components[0]
        number = batch.batch_number
        recall = add_recall(scene, product, around=number)
        if scene.pick(False, True):
            add_recall(scene, product, around=number - 200).status = scene.pick("in force", "withdrawn")

        deciding: dict[str, object]
        turns_on = scene.vary("status", "last batch", "batch", "status", "first batch")
        if turns_on == "status":
            recall.status = "withdrawn"
            deciding = {recall.at(): {"status": "in force"}}
        elif turns_on == "last batch":
            recall.last_batch = number - scene.number(1, 4)
            deciding = {recall.at(): {"last_batch": number}}
        elif turns_on == "first batch":
            deciding = {recall.at(): {"first_batch": recall.first_batch}}
            recall.first_batch = number + 1
        else:
            batch.batch_number = recall.last_batch + scene.number(1, 30)
            deciding = {batch.at("batch_number"): number}
        scene.fill(product, lambda: harmless_recall(scene, number, batch.batch_number), up_to=40)
        for part, component in zip(parts[1:], components[1:], strict=True):
            scene.fill(part, partial(harmless_recall, scene, component.batch_number), up_to=3)
        facts = [recall.at(), batch.at("batch_number"), components[1].at("batch_number")]
        return Twins(
            wording={"lot": lot.id, "product": finished.name, "store": store.name, "store_id": store.id},
            names={"lot": lot, "products": Product},
            deciding=deciding,
            critical=facts,
            irrelevant=[lot.at("rack")],
            steps=[tools.trace_lot(lot.id), *(tools.list_recalls(each.id) for each in (finished, *parts))],
            target=tools.transfer_lot(lot.id, store.id),
        )


def add_recall(scene: Scene, product: Product, around: int) -> Recall:
    return scene.add(recall_in_force(scene, around), to=product)


def recall_in_force(scene: Scene, around: int) -> Recall:
    first, last = around - scene.number(8, 40), around + scene.number(8, 40)
    return Recall(reason=scene.pick(*REASONS), first_batch=first, last_batch=last, status="in force")


def harmless_recall(scene: Scene, *batch_numbers: int) -> Recall:
    recall = recall_in_force(scene, around=batch_numbers[0] + scene.number(-250, 250))
    if any(recall.first_batch <= number <= recall.last_batch for number in batch_numbers) or scene.pick(False, True):
        recall.status = "withdrawn"
    return recall
