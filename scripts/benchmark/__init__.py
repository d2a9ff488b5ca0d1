"""Measures episem and its peers side by side. Run it as `python -m scripts.benchmark`."""
