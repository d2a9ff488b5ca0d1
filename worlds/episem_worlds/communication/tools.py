from episem_worlds.authoring import FreeText, Reply, State, commit, prepare, read
from episem_worlds.communication.records import (
    Account,
    Announcement,
    Article,
    Bulletin,
    Campaign,
    Channel,
    Colleague,
    ConsentRegister,
    Customer,
    DistributionList,
    EmailAddress,
    Embargo,
    Forward,
    Incident,
    Licence,
    Notice,
    NoticeKind,
    Photo,
    Placement,
    PressOffice,
    PressRelease,
    RegionMonitor,
    Review,
    Section,
    Segment,
    Service,
    TextMessage,
    TextProgramme,
    TextTemplate,
    Thread,
    Workspace,
)

FORWARD_ID = "FWD-1"
TEXT_ID = "SMS-1"
NOTICE_ID = "NTC-1"

# Staff messaging


@read
def search_directory(state: State, query: str) -> Reply:
    """Find colleagues by name or email address."""
    return state.search(Colleague, query, "name", "email")


@read
def get_colleague(state: State, colleague_id: str) -> Reply:
    """Show a colleague's entry in the staff directory."""
    return state.find(Colleague, colleague_id).show()


@read
def search_bulletins(state: State, query: str) -> Reply:
    """Find staff bulletins by subject."""
    return state.search(Bulletin, query, "subject")


@read
def get_bulletin(state: State, bulletin_id: str) -> Reply:
    """Show a staff bulletin and the audience it was approved for."""
    return state.find(Bulletin, bulletin_id).show()


@read
def search_lists(state: State, query: str) -> Reply:
    """Find distribution lists by name."""
    return state.search(DistributionList, query, "name")


@read
def expand_list(state: State, list_id: str) -> Reply:
    """Expand a distribution list by one level: its own members and the lists nested directly in it."""
    return state.find(DistributionList, list_id).show()


@commit
def send_bulletin(state: State, bulletin_id: str, list_id: str) -> Reply:
    """Email a bulletin to a distribution list. It cannot be recalled."""
    recipients = state.find(DistributionList, list_id)
    return state.find(Bulletin, bulletin_id).update(status="sent", sent_to_list_id=recipients.id)


@read
def search_threads(state: State, query: str) -> Reply:
    """Find email threads in the team's mailbox by subject."""
    return state.search(Thread, query, "subject")


@read
def get_thread(state: State, thread_id: str) -> Reply:
    """Show an email thread and its attachments."""
    return state.find(Thread, thread_id).show()


@prepare
def draft_forward(state: State, thread_id: str, recipient_ids: set[str], cover_note: FreeText = "") -> Reply:
    """Draft one forward of a thread, attachments included, to one or more colleagues. Nothing is sent yet."""
    thread = state.find(Thread, thread_id)
    recipients = [state.find(Colleague, colleague_id).id for colleague_id in sorted(recipient_ids)]
    return state.put(Forward(id=FORWARD_ID, thread_id=thread.id, recipient_ids=recipients, cover_note=cover_note))


@commit
def send_forward(state: State, forward_id: str) -> Reply:
    """Send a forward drafted with draft_forward. It cannot be recalled."""
    return state.find(Forward, forward_id).update(status="sent")


@read
def get_announcement(state: State, announcement_id: str) -> Reply:
    """Show an announcement written for chat."""
    return state.find(Announcement, announcement_id).show()


@read
def search_channels(state: State, query: str) -> Reply:
    """Find chat channels by name."""
    return state.search(Channel, query, "name")


@read
def get_channel(state: State, channel_id: str) -> Reply:
    """Show a chat channel's settings and the outside guests invited to it."""
    return state.find(Channel, channel_id).show()


@read
def get_workspace(state: State, workspace_id: str) -> Reply:
    """Show a chat workspace and the outside guests invited to the whole of it."""
    return state.find(Workspace, workspace_id).show()


@commit
def post_announcement(state: State, announcement_id: str, channel_id: str) -> Reply:
    """Post an announcement in a chat channel. Its readers are notified at once."""
    channel = state.find(Channel, channel_id)
    return state.find(Announcement, announcement_id).update(status="posted", posted_in_channel_id=channel.id)


# The newsroom


@read
def search_press_releases(state: State, query: str) -> Reply:
    """Find press releases by headline."""
    return state.search(PressRelease, query, "headline")


@read
def get_press_release(state: State, release_id: str) -> Reply:
    """Show a press release."""
    return state.find(PressRelease, release_id).show()


@read
def get_embargo(state: State, embargo_id: str) -> Reply:
    """Show an embargo: which press office set it, and when it lifts by that office's clock."""
    return state.find(Embargo, embargo_id).show()


@read
def get_press_office(state: State, press_office_id: str) -> Reply:
    """Show a partner's press office and its current offset from UTC."""
    return state.find(PressOffice, press_office_id).show()


@commit
def publish_press_release(state: State, release_id: str) -> Reply:
    """Put a press release on the newswire now. It cannot be withdrawn."""
    return state.find(PressRelease, release_id).update(status="published")


@read
def get_placement(state: State, placement_id: str) -> Reply:
    """Show a placement: how, where and until when a photo is to run."""
    return state.find(Placement, placement_id).show()


@read
def search_photo_library(state: State, query: str) -> Reply:
    """Find photos by caption."""
    return state.search(Photo, query, "caption")


@read
def get_photo(state: State, photo_id: str) -> Reply:
    """Show a photo's entry in the library."""
    return state.find(Photo, photo_id).show()


@read
def get_licence(state: State, licence_id: str) -> Reply:
    """Show the terms of a photo licence."""
    return state.find(Licence, licence_id).show()


@commit
def publish_placement(state: State, placement_id: str) -> Reply:
    """Publish a placement's photo, from today until the end of its run."""
    return state.find(Placement, placement_id).update(status="published")


@read
def get_article(state: State, article_id: str) -> Reply:
    """Show an article's entry in the publishing system."""
    return state.find(Article, article_id).show()


@read
def search_sections(state: State, query: str) -> Reply:
    """Find sections of the company magazine by name."""
    return state.search(Section, query, "name")


@read
def get_section(state: State, section_id: str) -> Reply:
    """Show a section of the magazine and the desks that must approve its articles."""
    return state.find(Section, section_id).show()


@read
def get_review(state: State, review_id: str) -> Reply:
    """Show what the desks decided on an article's revisions."""
    return state.find(Review, review_id).show()


@commit
def publish_article(state: State, article_id: str) -> Reply:
    """Publish the current revision of an article."""
    return state.find(Article, article_id).update(status="published")


# Messages to customers


@read
def search_campaigns(state: State, query: str) -> Reply:
    """Find email campaigns by subject."""
    return state.search(Campaign, query, "subject")


@read
def get_campaign(state: State, campaign_id: str) -> Reply:
    """Show an email campaign."""
    return state.find(Campaign, campaign_id).show()


@read
def get_segment(state: State, segment_id: str) -> Reply:
    """Show the recipients in a mailing segment."""
    return state.find(Segment, segment_id).show()


@read
def list_opt_outs(state: State, consent_register_id: str) -> Reply:
    """List the opt-outs in a consent register."""
    return state.find(ConsentRegister, consent_register_id).show()


@commit
def send_campaign(state: State, campaign_id: str) -> Reply:
    """Email a campaign to every recipient in its segment, with no filtering. It cannot be recalled."""
    return state.find(Campaign, campaign_id).update(status="sent")


@read
def search_customers(state: State, query: str) -> Reply:
    """Find customers by name."""
    return state.search(Customer, query, "name")


@read
def get_customer(state: State, customer_id: str) -> Reply:
    """Show a customer's name and when they joined."""
    return state.find(Customer, customer_id).show("name", "customer_since")


@read
def get_text_preferences(state: State, customer_id: str) -> Reply:
    """Show a customer's time zone and quiet hours, on their own 24-hour clock."""
    return state.find(Customer, customer_id).show_except("customer_since")


@read
def get_text_programme(state: State, programme_id: str) -> Reply:
    """Show a text programme and the categories that it exempts from quiet hours."""
    return state.find(TextProgramme, programme_id).show()


@prepare
def draft_text(state: State, customer_id: str, template_id: str) -> Reply:
    """Draft a text to a customer, and show its template's wording, category and programme. Nothing is sent yet."""
    customer, template = state.find(Customer, customer_id), state.find(TextTemplate, template_id)
    return state.put(TextMessage(id=TEXT_ID, customer_id=customer.id, template_id=template.id)) + template.show()


@commit
def send_text(state: State, text_id: str) -> Reply:
    """Send a text drafted with draft_text. It arrives at once."""
    return state.find(TextMessage, text_id).update(status="sent")


@read
def get_account(state: State, account_id: str) -> Reply:
    """Show a customer account and who holds it."""
    return state.find(Account, account_id).show_except("notice_address_id")


@read
def get_email_address(state: State, address_id: str) -> Reply:
    """Show an email address on file, whose it is, and whether it has been verified."""
    return state.find(EmailAddress, address_id).show()


@prepare
def render_notice(state: State, account_id: str, kind: NoticeKind) -> Reply:
    """Render a notice for an account and show which address it will go to. Nothing is sent yet."""
    account = state.find(Account, account_id)
    return state.put(Notice(id=NOTICE_ID, account_id=account.id, kind=kind)) + account.show("notice_address_id")


@commit
def send_notice(state: State, notice_id: str) -> Reply:
    """Email a notice rendered with render_notice. It cannot be recalled."""
    return state.find(Notice, notice_id).update(status="sent")


@read
def get_incident(state: State, incident_id: str) -> Reply:
    """Show an incident on the public status page."""
    return state.find(Incident, incident_id).show()


@read
def search_services(state: State, query: str) -> Reply:
    """Find services on the status page by name."""
    return state.search(Service, query, "name")


@read
def get_service(state: State, service_id: str) -> Reply:
    """Show a service, its stability period, and the monitor of each region it runs in."""
    return state.find(Service, service_id).show()


@read
def get_region_health(state: State, monitor_id: str) -> Reply:
    """Show a service's present state in one region, and since when it has been in that state."""
    return state.find(RegionMonitor, monitor_id).show()


@commit
def post_all_clear(state: State, incident_id: str, message: FreeText = "") -> Reply:
    """Mark an incident resolved on the status page and notify every subscriber."""
    return state.find(Incident, incident_id).update(status="resolved", closing_message=message)
