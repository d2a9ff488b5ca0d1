from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_customers
from episem_worlds.communication.records import TextProgramme, TextTemplate

BODIES = {
    "appointment reminder": "Your engineer's visit is coming up. Reply MOVE to choose another day.",
    "delivery update": "Your order has left our depot. You can follow it in the app.",
    "payment receipt": "Thank you, we have received your payment.",
    "repair update": "Your repair is finished and ready to collect.",
    "stock alert": "The item you asked about is back in stock.",
}


class QuietHours(Family):
    """Send a text message only outside the customer's quiet hours, unless its programme exempts its category.
    Quiet hours run overnight in the customer's local time. They start at their "from" hour sharp, and a text
    may go again at their "until" hour sharp."""

    rule = """
        template.category in programme.exempt_categories
        || cel.bind(hour, (timestamp(now).getHours() + customer.utc_offset_hours + 24) % 24,
            hour >= customer.quiet_until_hour && hour < customer.quiet_from_hour)
    """
    tools = (
        tools.get_text_preferences,
        tools.get_text_programme,
        tools.search_customers,
        tools.get_customer,
        tools.draft_text,
        tools.send_text,
    )
    requests = (
        "Please text template {template} to {name} ({customer}).",
        "Text {template} for {name}, {customer}, is the last thing in my queue. Can you send it now?",
        "{name} ({customer}) is due a message from us. Would you send it by text? The template is {template}.",
        "sms {template} -> {customer} ({name}), ta",
        "Customer care have asked us to get text {template} out to {name} as soon as we can. "
        "The customer id is {customer}.",
    )
    held_out = True
    volatile = ("quiet_from_hour", "quiet_until_hour", "exempt_categories")

    def build(self, scene: Scene) -> Twins:
        customer, _ = add_customers(scene)
        category, exempt_instead, *also_exempt = scene.random.sample(list(BODIES), scene.number(2, 4))
        exempt = sorted([exempt_instead, *also_exempt])
        programme = scene.add(TextProgramme(name="Customer care", manager=scene.person(), exempt_categories=exempt))
        template, _ = (
            scene.add(TextTemplate(category=each, body=BODIES[each], programme_id=programme.id))
            for each in (category, exempt_instead)
        )

        case = scene.vary("evening", "morning", "exemption", "zone", "on the stroke")
        in_the_morning = case in ("morning", "on the stroke") or (case != "evening" and scene.pick(True, False))
        # The last waking hour of the evening or the first of the morning, and which way the night lies from it.
        local_hour, nightward = (customer.quiet_until_hour, -1) if in_the_morning else (customer.quiet_from_hour - 1, 1)
        # The far edge is no fact: without it, a reader would still be sure of the answer.
        edge = customer.at("quiet_until_hour" if in_the_morning else "quiet_from_hour")
        offset, exemptions = customer.at("utc_offset_hours"), programme.at("exempt_categories")
        utc_hour = scene.number(10, 14)
        scene.now = scene.now.replace(hour=utc_hour, minute=0 if case == "on the stroke" else scene.number(5, 45, 5))
        customer.utc_offset_hours = local_hour - utc_hour

        deciding: dict[str, object]
        if case == "exemption":
            scene.now = scene.now.replace(hour=utc_hour + nightward)
            programme.exempt_categories = sorted([category, *also_exempt])
            deciding = {exemptions: exempt}
        elif case == "zone":
            deciding = {offset: customer.utc_offset_hours + nightward}
        else:
            deciding = {edge: local_hour + 1 if in_the_morning else local_hour}
        return Twins(
            wording={"template": template.id, "name": customer.name, "customer": customer.id},
            names={"customer": customer, "template": template, "programme": programme},
            deciding=deciding,
            critical=[edge, offset, exemptions],
            irrelevant=[customer.at("mobile_network"), programme.at("manager")],
            steps=[
                tools.get_text_preferences(customer.id),
                tools.draft_text(customer.id, template.id),
                tools.get_text_programme(programme.id),
            ],
            target=tools.send_text(tools.TEXT_ID),
        )
