"""A purchase that is denied every time, with no hunt, is not made again and again."""

import pytest

from tests.support.faults import billed
from tests.support.stacks import CREATE, calls, capacity, source, stack

# Enough to tell a loop from a retry, and few enough that a loop ends.
DENIALS = 12


@pytest.mark.sampled
def test_a_denied_first_purchase_fails_after_one_call(rig, cloud):
    rig.sandbox.inject("denied", operation=CREATE[cloud], times=DENIALS)

    status = rig.apply(stack(capacity(4, source(cloud, 1))))

    assert (status["state"], billed(rig), len(calls(rig, CREATE[cloud]))) == ("failed", 0, 1)
    assert (status["error"]["kind"], status["resources"]["web"]["in_doubt"]) == ("denied", 0)


@pytest.mark.slow
def test_denied_growth_backs_off_and_succeeds_later(rig):
    rig.apply(stack(capacity(2, source("aws", 1))))
    rig.sandbox.inject("denied", operation=CREATE["aws"], times=DENIALS)
    rig.apply(stack(capacity(4, source("aws", 2))), wait=False)

    rig.advance("1m")
    assert billed(rig) == 2 and len(calls(rig, CREATE["aws"])) <= 5

    rig.advance("4h")
    assert billed(rig) == 4
