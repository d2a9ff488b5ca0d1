from functools import cache

import pytest

from tests.support.trainers import POLICIES, Agent


@cache
def _played(policy):
    return (agent := Agent(policy)), agent.in_gymnasium()


@pytest.fixture(params=POLICIES)
def played(request):
    """A scripted agent, and what it got from Gymnasium."""
    return _played(request.param)
