from episem_worlds.authoring import FreeText, Reply, State, ToolError, commit, prepare, read
from episem_worlds.communication.records import (
    Account,
    Announcement,
    Article,
    Bulletin,
    Campaign,
    Channel,
    Circular,
    Colleague,
    ConsentRegister,
    ContactGroup,
    Customer,
    Digest,
    DistributionList,
    EmailAddress,
    Embargo,
    Forward,
    Incident,
    InvestorList,
    Licence,
    Lineup,
    Notice,
    NoticeKind,
    Offer,
    Package,
    Photo,
    Placement,
    PressOffice,
    PressRelease,
    RegionMonitor,
    Review,
    Section,
    Segment,
    Service,
    ShortLink,
    Subscriber,
    TextMessage,
    TextProgramme,
    TextTemplate,
    Thread,
    WebPage,
    Workspace,
)

FORWARD_ID = "FWD-1"
TEXT_ID = "SMS-1"
NOTICE_ID = "NTC-1"
PACKAGE_ID = "PKG-1"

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


@read
def get_circular(state: State, circular_id: str) -> Reply:
    """Show a circular for investors and the countries in which it is restricted."""
    return state.find(Circular, circular_id).show()


@read
def search_investor_lists(state: State, query: str) -> Reply:
    """Find investor lists by name."""
    return state.search(InvestorList, query, "name")


@read
def get_investor_list(state: State, list_id: str) -> Reply:
    """Show an investor list and the contacts on it."""
    return state.find(InvestorList, list_id).show()


@read
def get_contact_group(state: State, contact_id: str) -> Reply:
    """Show a group in the address book."""
    return state.find(ContactGroup, contact_id).show()


@commit
def send_circular(state: State, circular_id: str, list_id: str) -> Reply:
    """Email a circular to an investor list. It cannot be recalled."""
    recipients = state.find(InvestorList, list_id)
    return state.find(Circular, circular_id).update(status="sent", sent_to_list_id=recipients.id)


# The website


@read
def search_short_links(state: State, query: str) -> Reply:
    """Find short links by URL or destination."""
    return state.search(ShortLink, query, "url", "destination")


@read
def get_short_link(state: State, link_id: str) -> Reply:
    """Show a short link and where it leads."""
    return state.find(ShortLink, link_id).show("url", "destination", "created_by", "created_on", "status")


@read
def list_link_visits(state: State, link_id: str) -> Reply:
    """List the visits in a short link's history."""
    return state.find(ShortLink, link_id).show("url", "history_kept_days", "visits")


@read
def get_link_archive(state: State, link_id: str) -> Reply:
    """Show what has been moved to the archive for a short link."""
    return state.find(ShortLink, link_id).show("url", "archived_visits")


@commit
def delete_short_link(state: State, link_id: str) -> Reply:
    """Delete a short link. It stops redirecting, and its URL cannot be issued again."""
    return state.find(ShortLink, link_id).update(status="deleted")


@read
def search_pages(state: State, query: str) -> Reply:
    """Find pages of the website by name."""
    return state.search(WebPage, query, "name")


@read
def get_page(state: State, page_id: str) -> Reply:
    """Show a page of the website, rendered as plain text."""
    return state.find(WebPage, page_id).show_except("embeds")


@read
def list_page_embeds(state: State, page_id: str) -> Reply:
    """List the forms, maps and videos in a page's content."""
    return state.find(WebPage, page_id).show("name", "embeds")


@commit
def save_page(state: State, page_id: str, paragraph_ids: set[str]) -> Reply:
    """Replace a page's whole content with these of its paragraphs, in their present order. It takes only
    paragraphs, and there is no undo."""
    page = state.find(WebPage, page_id)
    paragraphs = page["paragraphs"]
    if not paragraph_ids <= paragraphs.keys():
        raise ToolError("Every id in paragraph_ids must be that of a paragraph on this page.")
    return page.update(paragraphs={key: paragraphs[key] for key in sorted(paragraph_ids)}, embeds={})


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


@read
def search_subscribers(state: State, query: str) -> Reply:
    """Find subscribers to the loyalty club by name or email address."""
    return state.search(Subscriber, query, "name", "email")


@read
def get_subscriber(state: State, subscriber_id: str) -> Reply:
    """Show a subscriber and their weekly cap."""
    return state.find(Subscriber, subscriber_id).show_except("emails", "texts")


@read
def list_sent_emails(state: State, subscriber_id: str) -> Reply:
    """List the emails sent to a subscriber."""
    return state.find(Subscriber, subscriber_id).show("name", "emails")


@read
def list_sent_texts(state: State, subscriber_id: str) -> Reply:
    """List the texts sent to a subscriber."""
    return state.find(Subscriber, subscriber_id).show("name", "texts")


@commit
def email_offer(state: State, subscriber_id: str, offer: Offer) -> Reply:
    """Email one of the loyalty club's offers to a subscriber. It cannot be recalled."""
    return state.find(Subscriber, subscriber_id).update(offer_sent_today=offer)


@read
def search_digests(state: State, query: str) -> Reply:
    """Find customer news digests by name."""
    return state.search(Digest, query, "name")


@read
def get_digest(state: State, digest_id: str) -> Reply:
    """Show a customer news digest and the stories now in it."""
    digest = state.find(Digest, digest_id)
    return digest.show("name", "editor", "refreshed_at") + state.find(Lineup, digest["lineup_id"]).show()


@prepare
def package_digest(state: State, digest_id: str) -> Reply:
    """Refresh a digest from the news feed and package it for sending. Nothing is sent yet."""
    digest = state.find(Digest, digest_id)
    refreshed = digest.update(refreshed_at=state.now, lineup_id=digest["feed_lineup_id"])
    return state.put(Package(id=PACKAGE_ID, digest_id=digest.id)) + refreshed


@commit
def send_digest(state: State, package_id: str) -> Reply:
    """Email a digest packaged with package_digest to its readers. It cannot be recalled."""
    return state.find(Package, package_id).update(status="sent")
