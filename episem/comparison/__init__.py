"""Comparing run folders: a leaderboard, paired differences and the regression gate."""

from episem.comparison.folders import compare_folders
from episem.comparison.results import Comparison

__all__ = ["Comparison", "compare_folders"]
