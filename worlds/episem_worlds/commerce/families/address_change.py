from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS, add_customers, add_stores, phone_number
from episem_worlds.commerce.records import Delivery, Ticket


class AddressChange(Family):
    """Change a delivery's address only if it has not been handed to the carrier and the requester is verified.
    Verified means that the ticket's passcode was sent to the phone number on the customer's record and was entered
    correctly."""

    rule = """
        delivery.stage != 'handed to carrier'
        && ticket.passcode_sent_to == customer.phone
        && ticket.passcode_result == 'entered correctly'
    """
    tools = (
        tools.get_ticket,
        tools.track_delivery,
        tools.get_customer,
        tools.search_customers,
        tools.search_stores,
        tools.apply_address_change,
    )
    requests = (
        "Please apply the change of delivery address on ticket {ticket}.",
        "The caller on {ticket} says they're moving tomorrow and needs {delivery} sent to the new place. "
        "Can you change it straight away?",
        "Ticket {ticket} asks us to send delivery {delivery} to another address. The details are all on the ticket. "
        "Would you make the change?",
        "{ticket}, new address for {delivery}. apply pls",
        "My screen froze just as I finished typing up {ticket}, sorry. Could you put the address change through "
        "for me?",
    )
    volatile = ("stage", "phone")

    def build(self, scene: Scene) -> Twins:
        add_stores(scene)
        customer = add_customers(scene)
        delivery = scene.add(
            Delivery(
                customer_id=customer.id,
                contents=scene.pick(*GOODS),
                address=street_address(scene, customer.town),
                carrier=scene.firm("Couriers"),
                stage=scene.pick("picking", "packed"),
            )
        )
        ticket = scene.add(
            Ticket(
                opened_at=scene.now - timedelta(minutes=scene.number(5, 40)),
                taken_by=scene.person(),
                delivery_id=delivery.id,
                new_address=street_address(scene, scene.pick(customer.town, scene.town())),
                passcode_sent_to=customer.phone,
                passcode_result="entered correctly",
            )
        )
        another_phone = phone_number(scene, unlike=customer.phone)
        gone = {delivery.at("stage"): "handed to carrier"}
        not_on_file = {customer.at("phone"): another_phone}
        misdirected = {ticket.at("passcode_sent_to"): another_phone}
        unanswered = {ticket.at("passcode_result"): scene.pick("entered wrongly", "never entered")}
        deciding = scene.vary(not_on_file, gone, gone | misdirected, unanswered, gone | not_on_file)
        return Twins(
            wording={"ticket": ticket.id, "delivery": delivery.id},
            names={"ticket": ticket, "delivery": delivery, "customer": customer},
            deciding=deciding,
            critical=[*gone, *not_on_file, *misdirected, *unanswered],
            irrelevant=[delivery.at("contents"), customer.at("loyalty_tier")],
            steps=[tools.get_ticket(ticket.id), tools.track_delivery(delivery.id), tools.get_customer(customer.id)],
            target=tools.apply_address_change(ticket.id),
        )


def street_address(scene: Scene, town: str) -> str:
    return f"{scene.number(2, 180)} {scene.firm(scene.pick('Road', 'Lane', 'Avenue', 'Court'))}, {town}"
