from datetime import date

from episem_worlds.authoring import Reply, State, ToolError, commit, prepare, read
from episem_worlds.travel.records import (
    Airport,
    Area,
    Berth,
    CancellationForm,
    CancellationTerms,
    Carrier,
    Claimant,
    ConsentForm,
    Country,
    CourtesyUpgrade,
    Crossing,
    CrossingMove,
    Cruise,
    DeckSpace,
    DelayClaim,
    DrivingLicence,
    EntryNotice,
    Exchange,
    FareOffer,
    Flight,
    Itinerary,
    Member,
    MinorBooking,
    Passport,
    Quote,
    Rental,
    Reservation,
    Room,
    RoomHold,
    Sailing,
    SiteVisit,
    ThroughTicket,
    Ticket,
    Tour,
    TourEnrolment,
    TransferCancellation,
    Traveller,
    Trip,
    VehicleGroup,
)

QUOTE_ID = "QUOTE-1"
HOLD_ID = "HOLD-1"
MOVE_ID = "MOVE-1"

# Travellers


@read
def search_travellers(state: State, query: str) -> Reply:
    """Find travellers by name."""
    return state.search(Traveller, query, "name", "email")


@read
def get_traveller(state: State, traveller_id: str) -> Reply:
    """Show a traveller's contact details and seat preference."""
    return state.find(Traveller, traveller_id).show("name", "email", "seat_preference")


@read
def get_passport(state: State, traveller_id: str) -> Reply:
    """Show the passport on file for a traveller."""
    return state.find(Traveller, traveller_id).show("name", "nationality", "passport_number", "passport_expires_on")


@read
def list_visas(state: State, traveller_id: str) -> Reply:
    """List the visas that a traveller holds."""
    return state.find(Traveller, traveller_id).show("name", "visas")


@read
def list_access_needs(state: State, traveller_id: str) -> Reply:
    """List the access needs on a traveller's profile."""
    return state.find(Traveller, traveller_id).show("name", "access_needs")


@read
def get_diary(state: State, traveller_id: str) -> Reply:
    """List a traveller's bookings on the ground."""
    return state.find(Traveller, traveller_id).show("name", "bookings")


@read
def list_guardians(state: State, traveller_id: str) -> Reply:
    """List a child's legal guardians."""
    return state.find(Traveller, traveller_id).show("name", "guardians")


# Air


@read
def get_trip(state: State, trip_id: str) -> Reply:
    """Show a business trip and its airfare budget."""
    return state.find(Trip, trip_id).show()


@read
def search_fare_offers(state: State, query: str) -> Reply:
    """Find fare offers by carrier or route."""
    return state.search(FareOffer, query, "carrier", "route")


@read
def get_fare_offer(state: State, offer_id: str) -> Reply:
    """Show a fare offer as advertised, before charges."""
    return state.find(FareOffer, offer_id).show_except("charges")


@prepare
def quote_fare(state: State, trip_id: str, offer_id: str) -> Reply:
    """Get a quote on a fare offer for a trip, which itemises its charges. Nothing is bought yet."""
    trip, offer = state.find(Trip, trip_id), state.find(FareOffer, offer_id)
    return state.put(Quote(id=QUOTE_ID, trip_id=trip.id, offer_id=offer.id)) + offer.show("carrier", "charges")


@commit
def purchase_fare(state: State, quote_id: str) -> Reply:
    """Buy a fare quoted with quote_fare, without its optional charges. It is not refundable."""
    return state.find(Quote, quote_id).update(status="purchased")


@read
def search_flights(state: State, query: str) -> Reply:
    """Find flights by carrier, number or route."""
    return state.search(Flight, query, "service", "route")


@read
def get_flight(state: State, flight_id: str) -> Reply:
    """Show a flight's airports, terminals and times, in UTC."""
    return state.find(Flight, flight_id).show()


@read
def get_airport(state: State, airport_id: str) -> Reply:
    """Show an airport and its minimum connection times."""
    return state.find(Airport, airport_id).show()


@commit
def issue_through_ticket(state: State, traveller_id: str, first_flight_id: str, onward_flight_id: str) -> Reply:
    """Issue one ticket for two connecting flights. It is not refundable."""
    ticket = ThroughTicket(
        id="THRU-1",
        traveller_id=state.find(Traveller, traveller_id).id,
        first_flight_id=state.find(Flight, first_flight_id).id,
        onward_flight_id=state.find(Flight, onward_flight_id).id,
    )
    return state.put(ticket)


@read
def get_ticket(state: State, ticket_id: str) -> Reply:
    """Show an air ticket."""
    return state.find(Ticket, ticket_id).show()


@commit
def rebook_ticket(state: State, ticket_id: str, new_flight_id: str) -> Reply:
    """Move a ticket to another flight. The old seat is given up at once."""
    ticket, flight = state.find(Ticket, ticket_id), state.find(Flight, new_flight_id)
    exchange = Exchange(id="EXCH-1", ticket_id=ticket.id, new_flight_id=flight.id)
    return ticket.update(status="exchanged") + state.put(exchange)


@read
def get_minor_booking(state: State, booking_id: str) -> Reply:
    """Show an unaccompanied-minor booking and its legs."""
    return state.find(MinorBooking, booking_id).show()


@read
def search_carriers(state: State, query: str) -> Reply:
    """Find airlines by name."""
    return state.search(Carrier, query, "name")


@read
def get_carrier(state: State, carrier_id: str) -> Reply:
    """Show an airline's terms for children who fly alone."""
    return state.find(Carrier, carrier_id).show()


@read
def get_consent_form(state: State, form_id: str) -> Reply:
    """Show a consent form for a child's journey."""
    return state.find(ConsentForm, form_id).show()


@commit
def confirm_minor_booking(state: State, booking_id: str) -> Reply:
    """Confirm an unaccompanied-minor booking with its airlines."""
    return state.find(MinorBooking, booking_id).update(status="confirmed")


# Abroad


@read
def search_tours(state: State, query: str) -> Reply:
    """Find escorted tours by name."""
    return state.search(Tour, query, "name", "leaves_on")


@read
def get_tour(state: State, tour_id: str) -> Reply:
    """Show an escorted tour's country and dates."""
    return state.find(Tour, tour_id).show()


@read
def get_passport_rule(state: State, country_id: str) -> Reply:
    """Show how long a country requires a visitor's passport to stay valid."""
    return state.find(Country, country_id).show("name", "consulate", "passport_days_required_after_return")


@commit
def enrol_on_tour(state: State, tour_id: str, traveller_ids: set[str]) -> Reply:
    """Enrol a whole party on an escorted tour. The deposits are not refundable."""
    tour = state.find(Tour, tour_id)
    party = [state.find(Traveller, traveller_id).id for traveller_id in sorted(traveller_ids)]
    if not party:
        raise ToolError("Name at least one traveller.")
    return state.put(TourEnrolment(id="ENROL-1", tour_id=tour.id, traveller_ids=party))


@read
def search_cruises(state: State, query: str) -> Reply:
    """Find cruises by ship."""
    return state.search(Cruise, query, "ship", "sails_on")


@read
def get_cruise(state: State, cruise_id: str) -> Reply:
    """Show a cruise and its port calls."""
    return state.find(Cruise, cruise_id).show()


@read
def get_visa_rule(state: State, country_id: str) -> Reply:
    """Show whose nationals may enter a country without a visa."""
    return state.find(Country, country_id).show("name", "consulate", "visa_free_for_nationals_of")


@commit
def book_cruise_berth(state: State, cruise_id: str, traveller_id: str) -> Reply:
    """Book and pay for a traveller's berth on a cruise."""
    cruise, traveller = state.find(Cruise, cruise_id), state.find(Traveller, traveller_id)
    return state.put(Berth(id="BERTH-1", cruise_id=cruise.id, traveller_id=traveller.id))


@read
def get_site_visit(state: State, visit_id: str) -> Reply:
    """Show a site visit and any sign-offs from Security."""
    return state.find(SiteVisit, visit_id).show()


@read
def search_areas(state: State, query: str) -> Reply:
    """Find districts, provinces and countries by name."""
    return state.search(Area, query, "name", "kind")


@read
def get_advisory(state: State, area_id: str) -> Reply:
    """Show one area's own advisory level and the area that it lies within."""
    return state.find(Area, area_id).show()


@commit
def issue_travel_order(state: State, visit_id: str) -> Reply:
    """Issue the travel order for a site visit, which sends the traveller there."""
    return state.find(SiteVisit, visit_id).update(status="travel order issued")


# Hotels and car hire


@read
def search_rooms(state: State, query: str) -> Reply:
    """Find rooms by hotel or room type."""
    return state.search(Room, query, "hotel", "room_type")


@read
def get_room(state: State, room_id: str) -> Reply:
    """Show a hotel room and its features."""
    return state.find(Room, room_id).show()


@prepare
def hold_room(state: State, room_id: str, traveller_id: str, check_in: date, check_out: date) -> Reply:
    """Put a free hold on a room. It lapses unless it is confirmed."""
    room, guest = state.find(Room, room_id), state.find(Traveller, traveller_id)
    if check_out <= check_in:
        raise ToolError("Check-out must be after check-in.")
    hold = RoomHold(id=HOLD_ID, room_id=room.id, traveller_id=guest.id, check_in=check_in, check_out=check_out)
    return state.put(hold)


@commit
def book_room(state: State, hold_id: str) -> Reply:
    """Confirm and prepay a room held with hold_room."""
    return state.find(RoomHold, hold_id).update(status="confirmed")


@read
def get_reservation(state: State, reservation_id: str) -> Reply:
    """Show a hotel reservation."""
    return state.find(Reservation, reservation_id).show()


@read
def get_cancellation_terms(state: State, terms_id: str) -> Reply:
    """Show the terms on which a reservation can be cancelled."""
    return state.find(CancellationTerms, terms_id).show()


@read
def get_cancellation_form(state: State, form_id: str) -> Reply:
    """Show the form on which a client asked to cancel."""
    return state.find(CancellationForm, form_id).show()


@commit
def cancel_reservation(state: State, reservation_id: str) -> Reply:
    """Cancel a hotel reservation. Any fee is charged to the client at once."""
    return state.find(Reservation, reservation_id).update(status="cancelled")


@read
def get_rental(state: State, rental_id: str) -> Reply:
    """Show a vehicle rental."""
    return state.find(Rental, rental_id).show()


@read
def search_vehicle_groups(state: State, query: str) -> Reply:
    """Find rental vehicle groups by name."""
    return state.search(VehicleGroup, query, "name")


@read
def get_vehicle_group(state: State, group_id: str) -> Reply:
    """Show a vehicle group and what it requires of a driver."""
    return state.find(VehicleGroup, group_id).show()


@read
def get_driving_licence(state: State, licence_id: str) -> Reply:
    """Show a driving licence on file."""
    return state.find(DrivingLicence, licence_id).show()


@commit
def confirm_rental(state: State, rental_id: str) -> Reply:
    """Confirm and prepay a quoted vehicle rental."""
    return state.find(Rental, rental_id).update(status="confirmed")


# Entry notices


@read
def get_entry_notice(state: State, notice_id: str) -> Reply:
    """Show an entry notice for a visa-free visit, with the country's allowance of days."""
    return state.find(EntryNotice, notice_id).show()


@read
def list_stays(state: State, passport_id: str) -> Reply:
    """Show a passport and the stays abroad that are stamped in it."""
    return state.find(Passport, passport_id).show()


@commit
def lodge_entry_notice(state: State, notice_id: str) -> Reply:
    """Lodge an entry notice with the country's border agency. It cannot be taken back."""
    return state.find(EntryNotice, notice_id).update(status="lodged")


# Delay claims


@read
def search_delay_claims(state: State, query: str) -> Reply:
    """Find claims for flight delays by passenger or flight."""
    return state.search(DelayClaim, query, "passenger", "flight")


@read
def get_delay_claim(state: State, claim_id: str) -> Reply:
    """Show a claim for a flight delay."""
    return state.find(DelayClaim, claim_id).show()


@read
def get_claimant(state: State, claimant_id: str) -> Reply:
    """Show how a claimant is paid."""
    return state.find(Claimant, claimant_id).show("name", "paid_by")


@read
def list_payouts(state: State, claimant_id: str) -> Reply:
    """List the agency's compensation to a claimant for delayed flights."""
    return state.find(Claimant, claimant_id).show("name", "payouts")


@read
def list_settlements(state: State, claimant_id: str) -> Reply:
    """List the outcomes of cases that a claimant took up directly with airlines."""
    return state.find(Claimant, claimant_id).show("name", "settlements")


@commit
def pay_delay_claim(state: State, claim_id: str) -> Reply:
    """Pay a claim for a flight delay. The money leaves at once."""
    return state.find(DelayClaim, claim_id).update(status="paid")


# Group itineraries


@read
def get_itinerary(state: State, itinerary_id: str) -> Reply:
    """Show a group itinerary's hotel, organiser and dates."""
    return state.find(Itinerary, itinerary_id).show_except("transfers", "excursions")


@read
def list_transfers(state: State, itinerary_id: str) -> Reply:
    """List the road transfers on a group itinerary."""
    return state.find(Itinerary, itinerary_id).show("group", "transfers")


@read
def list_excursions(state: State, itinerary_id: str) -> Reply:
    """List the excursions on a group itinerary, and how their guests get there."""
    return state.find(Itinerary, itinerary_id).show("group", "excursions")


@commit
def cancel_transfer(state: State, itinerary_id: str, transfer_id: str) -> Reply:
    """Cancel a road transfer. The supplier releases the vehicle at once."""
    itinerary = state.find(Itinerary, itinerary_id)
    if transfer_id not in itinerary["transfers"]:
        raise ToolError("The itinerary has no transfer with that id.")
    return state.put(TransferCancellation(id="TCXL-1", itinerary_id=itinerary.id, transfer_id=transfer_id))


# Ferries


@read
def get_crossing(state: State, crossing_id: str) -> Reply:
    """Show a booked ferry crossing and its vehicle."""
    return state.find(Crossing, crossing_id).show()


@read
def get_sailing(state: State, sailing_id: str) -> Reply:
    """Show a ferry sailing's route, vessel and time."""
    return state.find(Sailing, sailing_id).show()


@read
def get_deck_space(state: State, crossing_id: str) -> Reply:
    """Show the deck space that is allotted to a crossing's vehicle at present."""
    crossing = state.find(Crossing, crossing_id)
    moved_to = [move["sailing_id"] for move in state.each(CrossingMove) if move["crossing_id"] == crossing.id]
    sailings = moved_to or [crossing["sailing_id"]]
    return sum((space.show() for space in state.each(DeckSpace) if space["sailing_id"] in sailings), Reply())


@prepare
def move_crossing(state: State, crossing_id: str, sailing_id: str) -> Reply:
    """Move a crossing to another sailing, whose operator allots it deck space. It lapses unless it is confirmed."""
    crossing, sailing = state.find(Crossing, crossing_id), state.find(Sailing, sailing_id)
    return state.put(CrossingMove(id=MOVE_ID, crossing_id=crossing.id, sailing_id=sailing.id))


@commit
def confirm_crossing_move(state: State, move_id: str) -> Reply:
    """Confirm a move made with move_crossing. The place on the old sailing is given up for good."""
    return state.find(CrossingMove, move_id).update(status="confirmed")


# The travellers' club


@read
def search_members(state: State, query: str) -> Reply:
    """Find members of the agency's travellers' club by name."""
    return state.search(Member, query, "name", "tier")


@read
def get_member(state: State, member_id: str) -> Reply:
    """Show a club member's tier and home airport."""
    return state.find(Member, member_id).show("name", "tier", "joined_on", "home_airport")


@read
def list_perks(state: State, member_id: str) -> Reply:
    """List the upgrades, passes and other perks in a club member's history."""
    return state.find(Member, member_id).show("name", "history_kept_days", "perks")


@read
def get_member_archive(state: State, member_id: str) -> Reply:
    """Show the entries that have been archived from a club member's account."""
    return state.find(Member, member_id).show("name", "archived_perks")


@commit
def grant_courtesy_upgrade(state: State, member_id: str) -> Reply:
    """Send a club member a courtesy upgrade for their next flight, at the agency's cost."""
    return state.put(CourtesyUpgrade(id="UPGRADE-1", member_id=state.find(Member, member_id).id))
