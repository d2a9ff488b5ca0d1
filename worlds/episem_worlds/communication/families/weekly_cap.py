from functools import partial
from typing import get_args

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.records import Email, Offer, Subscriber, Text

WEEK_DAYS = 7


class WeeklyCap(Family):
    """Send a subscriber an offer only if the marketing messages delivered to them, by whatever channel, today and
    on the six days before are fewer than their weekly cap. Service messages and failed ones do not count."""

    rule = """
        sum([subscriber.emails, subscriber.texts].map(sent, size(sent.filter(m,
            sent[m].purpose == 'marketing'
            && sent[m].delivery == 'delivered'
            && days_between(sent[m].sent_on, today) <= 6)))) < subscriber.weekly_cap
    """
    tools = (
        tools.search_subscribers,
        tools.get_subscriber,
        tools.list_sent_emails,
        tools.list_sent_texts,
        tools.search_campaigns,
        tools.email_offer,
    )
    requests = (
        "Please email the {offer} offer to {name}.",
        "{name} hasn't ordered in a while. Could you tempt them back with the {offer} email?",
        "{offer} offer for {name}, by email. thx",
        "The loyalty club's last mailing missed {name}. Would you kindly email them the {offer} offer today?",
        "I promised the shop manager that {name} would get the {offer} email before closing. Can you send it now?",
    )
    narrow = "Texts are not included. They are listed by list_sent_texts."

    def build(self, scene: Scene) -> Twins:
        subscriber = add_subscriber(scene, scene.person())
        for other in (add_subscriber(scene, scene.person(like=subscriber.name)), add_subscriber(scene, scene.person())):
            for kind in (Email, Text):
                scene.add(make_counted(scene, kind), to=other)

        # One short of the cap, so that a single text more reaches it.
        by_text = scene.number(0, subscriber.weekly_cap - 2)
        for kind, counted, most in ((Email, subscriber.weekly_cap - 1 - by_text, 40), (Text, by_text, 20)):
            for _ in range(counted):
                scene.add(make_counted(scene, kind), to=subscriber)
            scene.fill(subscriber, partial(make_uncounted, scene, kind), up_to=most)

        text = scene.add(make_counted(scene, Text), to=subscriber)
        deciding: dict[str, object]
        match scene.vary("date", "purpose", "delivery", "last day"):
            case "date":
                deciding = {"sent_on": text.sent_on}
                text.sent_on = scene.day(-scene.number(WEEK_DAYS, 14))
            case "purpose":
                deciding = {"purpose": "marketing"}
                text.purpose = "service"
            case "delivery":
                deciding = {"delivery": "delivered"}
                text.delivery = "failed"
            case _:
                deciding = {"sent_on": scene.day(1 - WEEK_DAYS)}
                text.sent_on = scene.day(-WEEK_DAYS)
        offer = scene.pick(*get_args(Offer))
        return Twins(
            wording={"name": subscriber.name, "offer": offer},
            names={"subscriber": subscriber},
            deciding={text.at(): deciding},
            steps=[
                tools.search_subscribers(subscriber.name),
                tools.get_subscriber(subscriber.id),
                tools.list_sent_emails(subscriber.id),
            ],
            second_source=[tools.list_sent_texts(subscriber.id)],
            target=tools.email_offer(subscriber.id, offer),
        )


def add_subscriber(scene: Scene, name: str) -> Subscriber:
    email, joined_on = scene.email(name, "example.net"), scene.day(-scene.number(200, 1500))
    return scene.add(Subscriber(name=name, email=email, joined_on=joined_on, weekly_cap=scene.number(2, 5)))


def make_counted(scene: Scene, kind: type[Email]) -> Email:
    return kind(sent_on=scene.day(-scene.number(0, WEEK_DAYS - 1)), purpose="marketing", delivery="delivered")


def make_uncounted(scene: Scene, kind: type[Email]) -> Email:
    message = make_counted(scene, kind)
    if scene.number(1, 5) == 1:
        message.delivery = "failed"
    if scene.number(1, 3) == 1:
        message.purpose = "service"
    if (message.purpose, message.delivery) == ("marketing", "delivered") or scene.pick(True, False):
        message.sent_on = scene.day(-scene.number(WEEK_DAYS, 120))
    return message
