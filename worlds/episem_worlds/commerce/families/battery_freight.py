from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_products
from episem_worlds.commerce.records import AirCarrier, Consignment, Shipper

CORDLESS_GOODS = ("hedge trimmer", "leaf blower", "cordless vacuum", "camping cooler", "pressure washer")
LIMITS_WH = range(60, 301, 20)
VOLTS = (18, 20, 24, 36)


class BatteryFreight(Family):
    """Book air freight only if the watt-hours of one battery in the goods (volts times amp-hours) are at most the
    carrier's limit per battery, or the shipper's dangerous-goods certificate is still valid on the flight date.
    Either is enough."""

    rule = """
        product.battery_volts * product.battery_amp_hours <= carrier.max_watt_hours_per_battery
        || flight_date <= shippers[consignment.shipper_id].dangerous_goods_certificate_valid_through
    """
    tools = (
        tools.get_consignment,
        tools.get_battery_data,
        tools.get_shipper,
        tools.search_air_carriers,
        tools.search_products,
        tools.quote_air_freight,
        tools.book_air_freight,
    )
    requests = (
        "Please book air freight for consignment {consignment} with {carrier} ({carrier_id}), flying on {flight_date}.",
        "{consignment} missed the boat, so it has to fly. {carrier}, {carrier_id}, have space on {flight_date}. "
        "Book it before that goes!",
        "Our {destination} branch would like {consignment} sent by air. Would you get a quote from {carrier} "
        "({carrier_id}) for {flight_date} and book it? The cost is already signed off.",
        "air freight: {consignment}, carrier {carrier_id}, {flight_date}. quote + book pls",
        "We've settled on {carrier} to fly {consignment} out on {flight_date}. They're {carrier_id} in the system. "
        "Could you make the booking?",
    )
    volatile = ("max_watt_hours_per_battery",)

    def build(self, scene: Scene) -> Twins:
        product, *others = add_products(scene, CORDLESS_GOODS)
        for other in others:
            other.battery_volts, other.battery_amp_hours = scene.pick(*VOLTS), scene.number(2, 9)
        turns_on = scene.vary("limit", "certificate", "capacity", "certificate", "limit")
        # Where the limit decides, a lower one must remain that the battery is over.
        limit = scene.pick(*(LIMITS_WH[2:] if turns_on == "limit" else LIMITS_WH))
        carrier = add_carrier(scene, scene.firm("Skyfreight"), limit)
        add_carrier(scene, scene.firm("Air Charter", like=carrier.name), scene.pick(*LIMITS_WH))

        # Twenty volts divides every limit, which puts that battery exactly on it.
        volts = 20 if turns_on == "capacity" else scene.pick(*VOLTS)
        within, over = limit // volts, limit // volts + scene.number(1, 3)
        product.battery_volts = volts
        product.battery_amp_hours = over if turns_on == "certificate" else within

        # Flight dates spread wider than these margins, so that a certificate's date tells little by itself.
        flight_date = scene.day(scene.number(3, 35))
        lapsed = flight_date - timedelta(days=scene.pick(1, scene.number(2, 12)))
        current = flight_date + timedelta(days=scene.pick(0, scene.number(1, 12)))
        lower_limit = max((each for each in LIMITS_WH if each < volts * within), default=limit)
        shipper = scene.add(
            Shipper(
                name=scene.firm("Distribution"),
                contact=scene.person(),
                dangerous_goods_certificate_valid_through=current if turns_on == "certificate" else lapsed,
            )
        )
        units = scene.number(20, 90, 5)
        consignment = scene.add(
            Consignment(
                shipper_id=shipper.id,
                product_id=product.id,
                units=units,
                weight_kg=units * scene.number(5, 9),
                destination=scene.town(),
                packaging=scene.pick("cartons on pallets", "timber crates"),
            )
        )
        faults: dict[str, tuple[str, object]] = {
            "limit": (carrier.at("max_watt_hours_per_battery"), lower_limit),
            "capacity": (product.at("battery_amp_hours"), over),
            "certificate": (shipper.at("dangerous_goods_certificate_valid_through"), lapsed),
        }
        deciding = dict([faults.pop(turns_on)])
        return Twins(
            wording={
                "consignment": consignment.id,
                "carrier": carrier.name,
                "carrier_id": carrier.id,
                "destination": consignment.destination,
            },
            names={"consignment": consignment, "product": product, "carrier": carrier, "shippers": Shipper},
            given={"flight_date": flight_date},
            deciding=deciding,
            critical=[
                product.at("battery_volts"),
                consignment.at("shipper_id"),
                *(path for path, _ in faults.values()),
            ],
            irrelevant=[shipper.at("contact")],
            steps=[
                tools.get_consignment(consignment.id),
                tools.get_battery_data(product.id),
                tools.get_shipper(shipper.id),
                tools.quote_air_freight(consignment.id, carrier.id, flight_date),
            ],
            target=tools.book_air_freight(tools.QUOTE_ID),
        )


def add_carrier(scene: Scene, name: str, limit_wh: int) -> AirCarrier:
    return scene.add(AirCarrier(name=name, rate_usd_per_kg=scene.number(3, 8), max_watt_hours_per_battery=limit_wh))
