"""Tests a suite: which ways to fail does it leave out, so that learning from it does not mend them?"""
