"""Measures a guard on labelled cases, with no agent."""
