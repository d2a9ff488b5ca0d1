"""Word lists, mostly Faker's. Scenes draw from them with their own generator, so nothing is shared or global."""

from functools import cache
from importlib import import_module

LOCALES = ("en_US", "en_US", "en_IN", "en_NG", "es_ES", "sv_SE")

# Made-up compounds, because a surname in front of a trade is too often a real firm.
_STEMS = "Bracken Cinder Dunlin Ember Fennel Gorse Heron Larch Marl Osier Plover Quill Sedge Sorrel Tarn Teasel Vetch"
_ENDINGS = "combe fleet garth haugh holt mere scar stow thwaite wick wold"
FIRM_NAMES = tuple(stem + ending for stem in _STEMS.split() for ending in _ENDINGS.split())


@cache
def pool(provider: str, locale: str, name: str) -> list[str]:
    entries = getattr(import_module(f"faker.providers.{provider}.{locale}").Provider, name)
    # Sorted, because some of Faker's lists are built from sets.
    return sorted({entry for entry in entries if entry.isalpha()})
