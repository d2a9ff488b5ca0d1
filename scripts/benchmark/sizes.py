"""How much work each measurement does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    pairs: int | None
    """Of the frozen suite, for a standard run. None is all of them."""
    inspect_episodes: int
    bare_episodes: int
    generated_pairs: int
    """In the smaller of the two suites."""
    samples: int
    """Of each timing that takes a second or so."""
    run_samples: int
    """Of each that takes several."""
    seeds: int
    """Of the order in which a sample is drawn."""


FULL = Sizes(
    pairs=None, inspect_episodes=512, bare_episodes=2048, generated_pairs=300, samples=7, run_samples=3, seeds=200
)
QUICK = Sizes(pairs=24, inspect_episodes=48, bare_episodes=320, generated_pairs=6, samples=3, run_samples=1, seeds=3)
