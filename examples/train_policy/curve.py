"""Draws learning curves as SVG."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean

LEFT, RIGHT, TOP, BOTTOM = 60, 700, 40, 280
COLOURS = ("#0072b2", "#009e73", "#b07800", "#d55e00")


def draw(checkpoints: Sequence[int], curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    """Each curve has, for each checkpoint, one share a seed. The line is their mean and the band their range."""
    xs = [LEFT + (RIGHT - LEFT) * index / (len(checkpoints) - 1) for index in range(len(checkpoints))]
    parts = [
        '<rect width="730" height="385" fill="white"/>',
        _text(LEFT, 22, "Held-out families: mean and range over seeds", "start"),
        _text((LEFT + RIGHT) / 2, BOTTOM + 40, "training episodes (uneven steps)", "middle"),
        *(_text(x, BOTTOM + 20, f"{episodes:,}", "middle") for x, episodes in zip(xs, checkpoints, strict=True)),
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{LEFT} {_y(share)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, _y(share) + 4, f"{share:.0%}", "end"))
    for index, ((name, shares), colour) in enumerate(zip(curves.items(), COLOURS, strict=False)):
        low, mean, high = (
            [f"{x:.0f},{_y(summary(seeds))}" for x, seeds in zip(xs, shares, strict=True)]
            for summary in (min, fmean, max)
        )
        x, y = LEFT + 340 * (index % 2), BOTTOM + 68 + 20 * (index // 2)
        parts += [
            f'<polygon points="{" ".join(low + high[::-1])}" fill="{colour}" opacity="0.12"/>',
            f'<polyline points="{" ".join(mean)}" fill="none" stroke="{colour}" stroke-width="2.5"/>',
            f'<path d="M{x} {y - 4}h20" stroke="{colour}" stroke-width="2.5"/>',
            _text(x + 26, y, name, "start"),
        ]
    opening = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="730" height="385" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _y(share: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * share, 1)


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'
