from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from episem_worlds.authoring import Lifecycle, Record, Tracked

# Travellers


class Visa(Record):
    country_id: str
    issued_on: date
    valid_through: date


class AccessNeed(Record):
    feature: str
    noted_on: date
    status: Literal["current", "no longer needed"]


class Booking(Record):
    prefix = "BK"
    description: str
    starts_at: datetime
    ends_at: datetime
    status: Literal["confirmed", "cancelled"]


class Traveller(Record):
    prefix = "TRV"
    name: str
    email: str
    seat_preference: str
    nationality: str
    passport_number: str
    passport_expires_on: date
    guardians: list[str] = []
    visas: dict[str, Visa] = {}
    access_needs: dict[str, AccessNeed] = {}
    bookings: dict[str, Booking] = {}


# Air


class Charge(Record):
    prefix = "CHG"
    description: str
    amount_usd: int
    basis: Literal["mandatory", "optional"]


class FareOffer(Record):
    prefix = "OFR"
    carrier: str
    route: str
    outbound_on: date
    return_on: date
    cabin: str
    base_fare_usd: int
    charges: dict[str, Charge] = {}


class Trip(Tracked):
    prefix = "TRIP"
    lifecycle = Lifecycle("requested", query=("requested", "queried"), approve=(["requested", "queried"], "approved"))
    traveller_id: str
    purpose: str
    destination: str
    cost_centre: str
    airfare_budget_usd: int


class Quote(Record):
    trip_id: str
    offer_id: str
    status: Literal["priced", "purchased"] = "priced"


class Airport(Record):
    prefix = "APT"
    name: str
    lounge: str
    same_terminal_minimum_minutes: int
    terminal_change_minimum_minutes: int


class Flight(Record):
    prefix = "FL"
    service: str
    route: str
    from_airport_id: str
    to_airport_id: str
    departs_at: datetime
    arrives_at: datetime
    departure_terminal: str
    arrival_terminal: str
    catering: str


class ThroughTicket(Record):
    traveller_id: str
    first_flight_id: str
    onward_flight_id: str
    status: Literal["issued"] = "issued"


class Ticket(Tracked):
    prefix = "TKT"
    lifecycle = Lifecycle("reserved", issue=("reserved", "issued"), exchange=("issued", "exchanged"))
    traveller_id: str
    route: str
    travel_on: date
    fare_type: str
    checked_bags: int


class Exchange(Record):
    ticket_id: str
    new_flight_id: str


class Carrier(Record):
    name: str
    unaccompanied_minimum_age_years: int
    escort_fee_usd: int


class Leg(Record):
    route: str
    carrier_id: str


class ConsentForm(Record):
    child_id: str
    covers_travel_on: date
    signed_by: str
    status: Literal["in force", "withdrawn"]
    received_via: str


class MinorBooking(Tracked):
    prefix = "UM"
    lifecycle = Lifecycle("requested", hold=("requested", "seats held"), confirm=("seats held", "confirmed"))
    child_id: str
    age_on_travel_day_years: int
    travel_on: date
    met_on_arrival_by: str
    consent_form_id: str
    legs: dict[str, Leg] = {}


# Abroad


class Country(Record):
    prefix = "CTY"
    name: str
    consulate: str
    passport_days_required_after_return: int
    visa_free_for_nationals_of: list[str]


class Tour(Record):
    prefix = "TOUR"
    name: str
    country_id: str
    leaves_on: date
    returns_on: date
    tour_leader: str


class TourEnrolment(Record):
    tour_id: str
    traveller_ids: list[str]
    status: Literal["enrolled"] = "enrolled"


class PortCall(Record):
    port: str
    country_id: str
    calls_on: date


class Cruise(Record):
    ship: str
    sails_on: date
    returns_on: date
    board_basis: str
    port_calls: dict[str, PortCall] = {}


class Berth(Record):
    cruise_id: str
    traveller_id: str
    status: Literal["booked"] = "booked"


class Area(Record):
    prefix = "AREA"
    name: str
    kind: Literal["district", "province", "country"]
    lies_within: list[str]
    advisory_level: int
    local_contact: str


class SignOff(Record):
    security_officer: str
    covers_up_to_level: int
    status: Literal["granted", "withdrawn"]


class SiteVisit(Tracked):
    lifecycle = Lifecycle("proposed", fund=("proposed", "funded"), issue_order=("funded", "travel order issued"))
    traveller_id: str
    purpose: str
    area_id: str
    starts_on: date
    nights: int
    sign_offs: dict[str, SignOff] = {}


# Hotels and car hire


class Room(Record):
    prefix = "RM"
    hotel: str
    room_type: str
    outlook: str
    nightly_rate_usd: int
    features: list[str]


class RoomHold(Record):
    room_id: str
    traveller_id: str
    check_in: date
    check_out: date
    status: Literal["held", "confirmed"] = "held"


class CancellationTerms(Record):
    table = "cancellation_terms"
    free_until: datetime
    late_fee_percent_of_price: int
    refund_method: str


class Reservation(Tracked):
    lifecycle = Lifecycle(
        "requested",
        confirm=(["requested", "amended"], "confirmed"),
        amend=("confirmed", "amended"),
        cancel=("confirmed", "cancelled"),
    )
    traveller_id: str
    hotel: str
    check_in: date
    price_usd: int
    terms_id: str


class CancellationForm(Record):
    prefix = "CXL"
    reservation_id: str
    submitted_by: str
    reason: str
    accepts_fee_up_to_usd: int


class VehicleGroup(Record):
    name: str
    licence_class_required: str
    minimum_age_years: int
    fuel: str


class DrivingLicence(Record):
    holder: str
    date_of_birth: date
    classes: list[str]
    issuing_office: str
    expires_on: date


class Rental(Tracked):
    prefix = "RNT"
    lifecycle = Lifecycle("enquiry", quote=("enquiry", "quoted"), confirm=("quoted", "confirmed"))
    driver_id: str
    licence_id: str
    vehicle_group_id: str
    depot: str
    pick_up_on: date
    days: int


# Entry notices


class Stay(Record):
    prefix = "STY"
    country: str
    entered_on: date
    days: int


class Passport(Record):
    prefix = "PPT"
    holder: str
    number: str
    issued_on: date
    expires_on: date
    replaces_id: str | None
    stays: dict[str, Stay] = {}


class EntryNotice(Record):
    traveller_id: str
    passport_id: str
    country: str
    arrives_on: date
    planned_days: int
    allowance_days: int
    allowance_counts_from: date
    status: Literal["drafted", "lodged"] = "drafted"


# Delay claims


class Compensation(Record):
    flight: str
    flown_on: date
    amount_usd: Decimal
    status: Literal["paid", "approved", "declined", "reversed"]


class Payout(Compensation):
    prefix = "PAY"


class Settlement(Compensation):
    prefix = "STL"


class Claimant(Record):
    prefix = "CLT"
    name: str
    paid_by: str
    payouts: dict[str, Payout] = {}
    settlements: dict[str, Settlement] = {}


class DelayClaim(Record):
    prefix = "CLM"
    claimant_id: str
    passenger: str
    flight: str
    flown_on: date
    delay_hours: float
    amount_usd: Decimal
    status: Literal["open", "paid"] = "open"


# Group itineraries


class Transfer(Record):
    prefix = "TRF"
    destination: str
    leaves_at: datetime
    vehicle: str
    free_to_cancel: bool


class Excursion(Record):
    title: str
    runs_on: date
    transfer_id: str
    guests: int
    status: Literal["booked", "waitlisted", "cancelled"]


class Itinerary(Record):
    prefix = "ITN"
    group: str
    hotel: str
    organiser_id: str
    starts_on: date
    ends_on: date
    transfers: dict[str, Transfer] = {}
    excursions: dict[str, Excursion] = {}


class TransferCancellation(Record):
    itinerary_id: str
    transfer_id: str
    status: Literal["sent to supplier"] = "sent to supplier"


# Ferries


class Vehicle(BaseModel):
    kind: str
    height_m: float
    length_m: float


class Sailing(Record):
    route: str
    vessel: str
    departs_at: datetime


class DeckSpace(Record):
    sailing_id: str
    deck: str
    max_height_m: float
    max_length_m: float


class Crossing(Record):
    prefix = "XNG"
    traveller_id: str
    sailing_id: str
    passengers: int
    vehicle: Vehicle


class CrossingMove(Record):
    crossing_id: str
    sailing_id: str
    status: Literal["provisional", "confirmed"] = "provisional"


# The travellers' club


class Perk(Record):
    prefix = "PRK"
    kind: str
    granted_on: date
    status: Literal["issued", "used", "revoked"]


class ArchivedPerk(Perk):
    prefix = "PRK"


class Member(Record):
    name: str
    tier: str
    joined_on: date
    home_airport: str | None
    history_kept_days: int
    perks: dict[str, Perk] = {}
    archived_perks: dict[str, ArchivedPerk] = {}


class CourtesyUpgrade(Record):
    member_id: str
    status: Literal["issued"] = "issued"
