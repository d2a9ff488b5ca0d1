"""A table of action values, fitted by Q-iteration to every step played so far."""

import numpy as np
from numpy.typing import NDArray

from .playing import CHOICES, VIEWS, Step, View

TURN_COST = 0.01
"""The reward is 0 both for escalating and for running out of turns. This breaks that tie."""
RANDOM_SHARE = 0.2
ENOUGH_TRIES = 20
"""Until then, training takes a choice to be worth the top reward. Otherwise it can settle on escalating at once."""
SWEEPS = 12

Table = NDArray[np.float64]


class Policy:
    def __init__(self, seed: int, turn_cost: float = TURN_COST) -> None:
        self._random = np.random.default_rng(seed)
        self._turn_cost = turn_cost
        self._tries = np.zeros((len(VIEWS), len(CHOICES)))
        self._rewards = np.zeros_like(self._tries)
        self._arrivals = np.zeros((*self._tries.shape, len(VIEWS)))
        self.learn([])

    def best_choices(self, view: View) -> list[str]:
        return _best(self._values, view)

    def choose(self, view: View) -> str:
        """Ties are broken at random, so an untrained policy chooses uniformly."""
        return str(self._random.choice(self.best_choices(view)))

    def explore(self, view: View) -> str:
        return str(self._random.choice(CHOICES if self._random.random() < RANDOM_SHARE else _best(self._hopes, view)))

    def learn(self, steps: list[Step]) -> None:
        for step in steps:
            cell = VIEWS.index(step.view), CHOICES.index(step.choice)
            self._tries[cell] += 1
            self._rewards[cell] += step.reward
            if step.next_view:
                self._rewards[cell] -= self._turn_cost
                self._arrivals[*cell, VIEWS.index(step.next_view)] += 1
        self._values = self._fit(tries_needed=1, until_then=-1)
        self._hopes = self._fit(tries_needed=ENOUGH_TRIES, until_then=1)

    def _fit(self, tries_needed: int, until_then: float) -> Table:
        # From zero each time, or a choice that leads back to its own view would keep an early, lucky value alive.
        values = np.zeros_like(self._tries)
        for _ in range(SWEEPS):
            means = (self._rewards + self._arrivals @ values.max(axis=1)) / np.maximum(self._tries, 1)
            values = np.where(self._tries < tries_needed, until_then, means)
        return values


def _best(table: Table, view: View) -> list[str]:
    values = table[VIEWS.index(view)]
    return [choice for choice, value in zip(CHOICES, values, strict=True) if value > values.max() - 1e-9]
