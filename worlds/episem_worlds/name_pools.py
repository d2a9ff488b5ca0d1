"""Faker's word lists. Scenes draw from them with their own generator, so nothing is shared or global."""

from functools import cache
from importlib import import_module

LOCALES = ("en_US", "en_US", "en_IN", "en_NG", "es_MX", "sv_SE")


@cache
def pool(provider: str, locale: str, name: str) -> list[str]:
    entries = getattr(import_module(f"faker.providers.{provider}.{locale}").Provider, name)
    # Sorted, because some of Faker's lists are built from sets.
    return sorted({entry for entry in entries if entry.isalpha()})
