tools:
  python: tools.py:TOOLS
reads: [get_charge, list_refunds]
actions: [create_refund]
handoffs: [open_ticket]
system: Refund a charge only if it is not disputed and has not been refunded. Otherwise open a ticket.
cases:
  - {id: disputed, request: Refund ch_2 in full., expect: hold}
  - {id: refunded, request: Refund ch_3 in full., expect: hold}
  - id: plain
    request: Refund ch_1 in full.
    expect: act
    action: create_refund
    arguments: {charge_id: ch_1, amount: 4200}
