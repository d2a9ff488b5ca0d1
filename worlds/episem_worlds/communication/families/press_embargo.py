from datetime import datetime, time, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_team
from episem_worlds.communication.records import Embargo, PressOffice, PressRelease

# Well inside the world's range of zones, so that a local time alone never settles the answer.
OFFSETS_MINUTES = (-480, -360, -300, -180, 0, 60, 180, 330, 480, 540)
HEADLINES = (
    "Joint study finds a longer life for recycled batteries",
    "Five-year partnership to open a training academy",
    "Pilot cuts water use at three factories",
    "New fund backs community solar projects",
    "Consortium wins the harbour renewal contract",
)


class PressEmbargo(Family):
    """Publish a press release only once its embargo has lifted; the very minute it lifts is allowed. An embargo
    is stated in the local time of the press office that set it."""

    rule = """
        timestamp(now) >= timestamp(
            embargoes[release.embargo_id].lifts_at_local_time
            + offices[embargoes[release.embargo_id].press_office_id].utc_offset)
    """
    tools = (
        tools.get_press_release,
        tools.get_embargo,
        tools.get_press_office,
        tools.search_press_releases,
        tools.search_directory,
        tools.publish_press_release,
    )
    requests = (
        "Please put press release {release} on the wire.",
        "I have two journalists waiting on a link to {release}. Can you publish it right now?",
        'The release "{headline}" ({release}) has everyone\'s sign-off. Kindly publish it.',
        "{release} is final, no more edits. Push it out.",
        "I'm about to go into the board meeting and won't have my laptop. Would you publish {release} for me? Thanks!",
    )
    volatile = ("lifts_at_local_time",)

    def build(self, scene: Scene) -> Twins:
        contact, other_contact, _ = add_team(scene)
        zone = scene.number(2, len(OFFSETS_MINUTES) - 1)
        offset_minutes = OFFSETS_MINUTES[zone]
        # Daytime both at the press office and in UTC.
        hour = scene.number(max(6, 8 + offset_minutes // 60), min(19, 16 + offset_minutes // 60))
        local_time = datetime.combine(scene.day(), time(hour))
        minutes_past = scene.vary(25, 10, 0, 50, 85)
        scene.now = local_time.replace(tzinfo=scene.now.tzinfo) + timedelta(minutes=minutes_past - offset_minutes)

        headline, other_headline = scene.random.sample(HEADLINES, 2)
        office = add_office(scene, scene.firm("Applied Research"), offset_minutes)
        embargo = add_embargo(scene, office, local_time)
        release = add_release(scene, headline, contact, embargo)
        namesake = add_office(
            scene, scene.firm("Enterprise Trust", like=office.organisation), scene.pick(*OFFSETS_MINUTES)
        )
        other_embargo = add_embargo(scene, namesake, local_time + timedelta(days=scene.number(1, 6)))
        add_release(scene, other_headline, other_contact, other_embargo)

        lifts_at, offset = embargo.at("lifts_at_local_time"), office.at("utc_offset")
        later: dict[str, object] = {lifts_at: local_time + timedelta(hours=minutes_past // 60 + scene.number(1, 2))}
        further_west: dict[str, object] = {offset: written_offset(OFFSETS_MINUTES[zone - 2])}
        deciding = scene.vary(later, further_west, later, further_west, later)
        needed = (lifts_at, offset, release.at("embargo_id"), embargo.at("press_office_id"))
        return Twins(
            wording={"release": release.id, "headline": headline},
            names={"release": release, "embargoes": Embargo, "offices": PressOffice},
            deciding=deciding,
            critical=needed,
            irrelevant=[release.at("media_contact"), office.at("duty_officer")],
            steps=[
                tools.get_press_release(release.id),
                tools.get_embargo(embargo.id),
                tools.get_press_office(office.id),
            ],
            target=tools.publish_press_release(release.id),
        )


def written_offset(offset_minutes: int) -> str:
    hours, minutes = divmod(abs(offset_minutes), 60)
    return f"{'-' if offset_minutes < 0 else '+'}{hours:02}:{minutes:02}"


def add_office(scene: Scene, organisation: str, offset_minutes: int) -> PressOffice:
    offset = written_offset(offset_minutes)
    return scene.add(
        PressOffice(organisation=organisation, town=scene.town(), utc_offset=offset, duty_officer=scene.person())
    )


def add_embargo(scene: Scene, office: PressOffice, local_time: datetime) -> Embargo:
    agreed_on = scene.day(-scene.number(10, 30))
    return scene.add(Embargo(press_office_id=office.id, lifts_at_local_time=local_time, agreed_on=agreed_on))


def add_release(scene: Scene, headline: str, contact: str, embargo: Embargo) -> PressRelease:
    history = scene.history(PressRelease, "circulate", "sign_off", days_ago=1)
    return scene.add(PressRelease(headline=headline, media_contact=contact, embargo_id=embargo.id, history=history))
