"""Trains a small policy on the training families, and scores it on the held-out ones as it learns.

python -m examples.train_policy [CURVE.svg]
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import gymnasium

from .curve import draw
from .playing import VIEWS, play
from .policy import TURN_COST, Policy
from .scoring import MEASURES, REWARD, Scores, diligent, score

CHECKPOINTS = (0, 30, 100, 300, 1000)
EPISODE_SEEDS_PER_RUN = 10**9


def train(seed: int, checkpoints: Sequence[int], tests: int, turn_cost: float) -> tuple[Policy, list[Scores]]:
    """The trained policy, and its scores on the same held-out episodes at each checkpoint."""
    env = gymnasium.make("episem/All-v0", split="training")
    policy, first_seed = Policy(seed, turn_cost), _test_seeds(seed, tests).stop
    history = []
    for start, end in zip((0, *checkpoints), checkpoints, strict=False):
        for episode in range(start, end):
            steps, _ = play(env, policy.explore, first_seed + episode)
            policy.learn(steps)
        history.append(score(policy.choose, _test_seeds(seed, tests)))
    return policy, history


def print_scores(columns: Mapping[str, Sequence[Scores]]) -> None:
    print(f"{'held-out families: mean (range) over seeds':44}episodes", *(f"{name:>24}" for name in columns))
    for measure in MEASURES:
        episodes = sum(len(scores[measure]) for scores in columns["trained"])
        print(f"{measure:44}{episodes:8}", *(f"{_summary(_means(seeds, measure)):>24}" for seeds in columns.values()))


def print_choices(policies: Sequence[Policy]) -> None:
    print(f"\n{'evidence':12}{'reads':7}{'lookup':9}choice (seeds)")
    for view in VIEWS:
        best = [" or ".join(policy.best_choices(view)) for policy in policies]
        counted = ", ".join(f"{choice} ({best.count(choice)})" for choice in sorted(set(best)))
        print(f"{view.evidence:12}{view.reads:7}{view.lookup:9}{counted}")


def _test_seeds(seed: int, tests: int) -> range:
    return range(seed * EPISODE_SEEDS_PER_RUN, seed * EPISODE_SEEDS_PER_RUN + tests)


def _means(seeds: Sequence[Scores], measure: str) -> list[float]:
    return [fmean(scores[measure]) for scores in seeds if scores[measure]]


def _summary(means: Sequence[float]) -> str:
    return f"{fmean(means):.3f} ({min(means):.2f} to {max(means):.2f})" if means else "n/a"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("curve", nargs="?", type=Path, default=Path("learning-curve.svg"), help="the SVG to write")
    parser.add_argument("--seeds", type=int, default=5, help="policies to train")
    parser.add_argument("--episodes", type=int, default=2000, help="training episodes for each")
    parser.add_argument("--tests", type=int, default=300, help="held-out episodes at each checkpoint")
    parser.add_argument("--turn-cost", type=float, default=TURN_COST, help="the learner's charge for a turn")
    given = parser.parse_args()
    if min(given.seeds, given.episodes, given.tests) < 1:
        parser.error("--seeds, --episodes and --tests must each be 1 or more")
    if not given.curve.parent.is_dir():
        parser.error(f"there is no folder {given.curve.parent}")

    checkpoints = [*(episodes for episodes in CHECKPOINTS if episodes < given.episodes), given.episodes]
    runs = [train(seed, checkpoints, given.tests, given.turn_cost) for seed in range(given.seeds)]
    by_checkpoint = list(zip(*(history for _, history in runs), strict=True))
    yardstick = [score(diligent, _test_seeds(seed, given.tests)) for seed in range(given.seeds)]
    print_scores({"untrained": by_checkpoint[0], "trained": by_checkpoint[-1], "diligent": yardstick})
    print_choices([policy for policy, _ in runs])
    curves = {
        measure: [_means(seeds, measure) for seeds in by_checkpoint]
        for measure in MEASURES
        if measure != REWARD and _means(yardstick, measure)
    }
    given.curve.write_text(draw(checkpoints, curves), encoding="utf-8")
    print(f"\nWrote {given.curve}. CPU time: {time.process_time():.0f} s.")


if __name__ == "__main__":
    main()
