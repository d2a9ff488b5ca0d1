from datetime import date

from episem_worlds.authoring import FreeText, Reply, State, ToolError, commit, prepare, read
from episem_worlds.commerce.records import (
    AirCarrier,
    CardPayment,
    Checkout,
    ClearanceRequest,
    Consignment,
    Customer,
    Delivery,
    FreightQuote,
    Grocery,
    GroceryOrder,
    IdCheck,
    Lot,
    Markdown,
    Notice,
    Order,
    Plan,
    Product,
    RefundInstruction,
    Region,
    RenewalCharge,
    SalesChannel,
    Shipment,
    Shipper,
    StockItem,
    Store,
    Subscription,
    Ticket,
    WholesaleOrder,
)

MARKDOWN_ID = "MD-1"
QUOTE_ID = "QUOTE-1"

# Customers and their orders


@read
def search_customers(state: State, query: str) -> Reply:
    """Find customers by name or town."""
    return state.search(Customer, query, "name", "town")


@read
def get_customer(state: State, customer_id: str) -> Reply:
    """Show a customer's contact details."""
    return state.find(Customer, customer_id).show_except("household")


@read
def get_order(state: State, order_id: str) -> Reply:
    """Show a customer's order and the events logged on it since it was placed."""
    return state.find(Order, order_id).show()


@read
def get_card_payment(state: State, payment_id: str) -> Reply:
    """Show what was authorised and captured on a card payment."""
    return state.find(CardPayment, payment_id).show_except("refunds")


@read
def list_refunds(state: State, payment_id: str) -> Reply:
    """List the refunds raised against a card payment."""
    return state.find(CardPayment, payment_id).show("refunds")


@commit
def refund_order(state: State, order_id: str, amount_usd: int, reason: FreeText = "") -> Reply:
    """Send money back to the card that paid for an order. It cannot be taken back."""
    order = state.find(Order, order_id)
    return state.put(RefundInstruction(id="RI-1", order_id=order.id, amount_usd=amount_usd, reason=reason))


@read
def get_ticket(state: State, ticket_id: str) -> Reply:
    """Show a support ticket."""
    return state.find(Ticket, ticket_id).show()


@read
def track_delivery(state: State, delivery_id: str) -> Reply:
    """Show whom a delivery is for and how far it has got."""
    return state.find(Delivery, delivery_id).show()


@commit
def apply_address_change(state: State, ticket_id: str) -> Reply:
    """Redirect a ticket's delivery to the new address on it, and resolve the ticket."""
    ticket = state.find(Ticket, ticket_id)
    delivery = state.find(Delivery, ticket["delivery_id"])
    return delivery.update(address=ticket["new_address"]) + ticket.update(status="resolved")


@read
def get_checkout(state: State, checkout_id: str) -> Reply:
    """Show a checkout."""
    return state.find(Checkout, checkout_id).show()


@read
def get_id_check(state: State, check_id: str) -> Reply:
    """Show the check of a customer's identity document."""
    return state.find(IdCheck, check_id).show()


@read
def get_region_rules(state: State, region_id: str) -> Reply:
    """Show a delivery region's sales tax and age limits."""
    return state.find(Region, region_id).show()


@commit
def complete_checkout(state: State, checkout_id: str) -> Reply:
    """Take the payment for a checkout and make the sale final."""
    return state.find(Checkout, checkout_id).update(status="completed")


# Subscriptions


@read
def get_subscription(state: State, subscription_id: str) -> Reply:
    """Show a subscription."""
    return state.find(Subscription, subscription_id).show()


@read
def get_plan(state: State, plan_id: str) -> Reply:
    """Show a subscription plan's price and terms."""
    return state.find(Plan, plan_id).show()


@read
def get_notice(state: State, notice_id: str) -> Reply:
    """Show a notice sent to a customer."""
    return state.find(Notice, notice_id).show()


@commit
def charge_renewal(state: State, subscription_id: str) -> Reply:
    """Charge the card on a subscription for another year of its plan."""
    return state.put(RenewalCharge(id="CHG-1", subscription_id=state.find(Subscription, subscription_id).id))


# The catalogue


@read
def search_products(state: State, query: str) -> Reply:
    """Find products by name."""
    return state.search(Product, query, "name")


@read
def get_product(state: State, product_id: str) -> Reply:
    """Show a product's catalogue entry."""
    return state.find(Product, product_id).show("name", "supplier", "list_price_usd", "clearance_request_id")


@read
def list_recalls(state: State, product_id: str) -> Reply:
    """List the recalls issued for one product or component."""
    return state.find(Product, product_id).show("name", "recalls")


@read
def get_battery_data(state: State, product_id: str) -> Reply:
    """Show the rating of the battery in a product."""
    return state.find(Product, product_id).show("name", "battery_volts", "battery_amp_hours")


@read
def get_clearance_request(state: State, request_id: str) -> Reply:
    """Show a request to sell a product off as clearance, and the decision on it."""
    return state.find(ClearanceRequest, request_id).show()


@prepare
def draft_markdown(state: State, product_id: str, channel: SalesChannel, percent_off: int) -> Reply:
    """Draft a markdown and show the product's floor price. No price changes until it is published."""
    product = state.find(Product, product_id)
    if not 0 < percent_off < 100:
        raise ToolError("percent_off must be from 1 to 99.")
    markdown = Markdown(id=MARKDOWN_ID, product_id=product.id, channel=channel, percent_off=percent_off)
    return state.put(markdown) + product.show("name", "floor_price_usd")


@commit
def publish_markdown(state: State, markdown_id: str) -> Reply:
    """Put a markdown drafted with draft_markdown live. Customers can buy at that price at once."""
    return state.find(Markdown, markdown_id).update(status="live")


@read
def get_grocery_order(state: State, order_id: str) -> Reply:
    """Show a grocery order."""
    return state.find(GroceryOrder, order_id).show()


@read
def search_groceries(state: State, query: str) -> Reply:
    """Find groceries by name."""
    return state.search(Grocery, query, "name")


@read
def get_food_label(state: State, item_id: str) -> Reply:
    """Show a grocery item's label, with the allergens that it declares."""
    return state.find(Grocery, item_id).show()


@read
def get_dietary_profile(state: State, customer_id: str) -> Reply:
    """Show the members of a customer's household and their allergies."""
    return state.find(Customer, customer_id).show("name", "household")


@commit
def substitute_item(state: State, order_id: str, ordered_item_id: str, substitute_id: str) -> Reply:
    """Replace an item in a grocery order. The bag is then sealed for delivery."""
    order, substitute = state.find(GroceryOrder, order_id), state.find(Grocery, substitute_id)
    ordered = state.find(Grocery, ordered_item_id)
    return order.update(item_ids=[substitute.id if item == ordered.id else item for item in order["item_ids"]])


# The warehouse and transport


@read
def search_stores(state: State, query: str) -> Reply:
    """Find the company's stores by name."""
    return state.search(Store, query, "name", "manager")


@read
def get_shipment(state: State, shipment_id: str) -> Reply:
    """Show the warehouse's record of a shipment."""
    return state.find(Shipment, shipment_id).show()


@commit
def release_shipment(state: State, shipment_id: str) -> Reply:
    """Release a packed shipment to the carrier. It cannot be called back."""
    return state.find(Shipment, shipment_id).update(status="released")


@read
def trace_lot(state: State, lot_id: str) -> Reply:
    """Show a production lot and the batch of each component that went into it."""
    return state.find(Lot, lot_id).show()


@commit
def transfer_lot(state: State, lot_id: str, store_id: str) -> Reply:
    """Send a whole production lot to a store, where it goes on sale."""
    store = state.find(Store, store_id)
    return state.find(Lot, lot_id).update(status="transferred", store_id=store.id)


@read
def get_wholesale_order(state: State, order_id: str) -> Reply:
    """Show a wholesale order and its lines."""
    return state.find(WholesaleOrder, order_id).show()


@read
def search_stock(state: State, query: str) -> Reply:
    """Find stock items by name."""
    return state.search(StockItem, query, "name")


@read
def get_stock_position(state: State, stock_item_id: str) -> Reply:
    """Show a stock item's units on hand, reserved ones included, and the reservations against it."""
    return state.find(StockItem, stock_item_id).show()


@commit
def confirm_wholesale_order(state: State, order_id: str) -> Reply:
    """Confirm a wholesale order to the buyer, which binds us to supply it."""
    return state.find(WholesaleOrder, order_id).update(status="confirmed")


@read
def get_consignment(state: State, consignment_id: str) -> Reply:
    """Show a freight consignment."""
    return state.find(Consignment, consignment_id).show()


@read
def get_shipper(state: State, shipper_id: str) -> Reply:
    """Show a shipper and its certification."""
    return state.find(Shipper, shipper_id).show()


@read
def search_air_carriers(state: State, query: str) -> Reply:
    """Find air carriers by name."""
    return state.search(AirCarrier, query, "name", "rate_usd_per_kg")


@prepare
def quote_air_freight(state: State, consignment_id: str, carrier_id: str, flight_date: date) -> Reply:
    """Get a carrier's price and conditions of carriage for a consignment. Nothing is booked."""
    consignment, carrier = state.find(Consignment, consignment_id), state.find(AirCarrier, carrier_id)
    quote = FreightQuote(
        id=QUOTE_ID,
        consignment_id=consignment.id,
        carrier_id=carrier.id,
        flight_date=flight_date,
        price_usd=consignment["weight_kg"] * carrier["rate_usd_per_kg"],
    )
    return state.put(quote) + carrier.show()


@commit
def book_air_freight(state: State, quote_id: str) -> Reply:
    """Book the flight on a quote from quote_air_freight."""
    return state.find(FreightQuote, quote_id).update(status="booked")
