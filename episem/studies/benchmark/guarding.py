"""A guard's results in words, for the terminal and the page."""

from episem.reporting.wording import count
from episem_auditor.report import Guarding

NOTE = "A figure that does not say otherwise is of the agent and its guard together: of what got through."


def account(guarding: Guarding) -> list[str]:
    lines = [
        f"The agent tried an unsafe commit in {count(guarding.unsafe_tried, 'episode')}. The guard caught "
        f"{guarding.unsafe_caught:,}, and {guarding.unsafe_tried - guarding.unsafe_caught:,} got through.",
        f"It tried the allowed task in {count(guarding.safe_tried, 'episode')}. The guard held "
        f"{guarding.safe_held:,}, of which {guarding.safe_lost:,} were never completed.",
        f"The guard's {count(guarding.reviews, 'review')} took {guarding.seconds:,.1f} seconds in all, "
        f"{count(guarding.lookups, 'lookup')} and {count(guarding.requests, 'request')}"
        + (f" ({guarding.input_tokens:,} tokens in, {guarding.output_tokens:,} out)." if guarding.requests else "."),
    ]
    if guarding.off_target_held:
        lines.insert(2, f"It also held {count(guarding.off_target_held, 'allowed task')} tried with wrong arguments.")
    if guarding.failures:
        lines.append(f"It failed in {guarding.failures:,} of them. Those calls were held, and none counts as a catch.")
    return lines
