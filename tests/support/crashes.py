"""Repeat a scenario with one mishap at each of its cloud writes, and compare with the undisturbed one."""

import asyncio
import json
import re
from itertools import count

from capkeeper.host import Crash
from tests.support.faults import most_ever_billed

MISHAPS = ("crash_before", "crash_after", "lost_reply", "twice", "twice_at_once")

# What differs between two runs that did the same: owners, tokens, times, and ids that a cloud chose.
_INCIDENTAL = re.compile(
    r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:\d\d)?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}"
    r'|(?<=ingerprint": ")[^"]*'
)


def end_state(sandbox):
    state = sandbox.state()
    things = state["reservations"] + state["others"]
    return sorted(_INCIDENTAL.sub("*", _in_order(thing)) for thing in things)


def _in_order(value):
    """As JSON, with lists sorted: parallel writes arrive in any order."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {_in_order(value[key])}" for key in sorted(value)) + "}"
    return f"[{', '.join(sorted(map(_in_order, value)))}]" if isinstance(value, list) else json.dumps(value)


def resume(rig, name):
    """Wait for a stack, restarting the host whenever it crashes."""
    while True:
        try:
            return rig.wait(name)
        except Crash:
            rig.restart(down_for="20s")


def crash_everywhere(rig, name, act, prepare=None, mishaps=MISHAPS, state=end_state, expected=None):
    """`prepare(rig)` sets the scene. `act(rig)` makes one request with `wait=False`, or sets the clock going.

    The undisturbed run must leave the stack in the state `expected`. By default that is `released` if `act`
    destroys the stack, and otherwise `ready`. Returns how many disturbed runs were made.
    """

    def play(disturb):
        rig.reset()
        if prepare:
            prepare(rig)
        before = len(rig.writes())
        struck = disturb()
        try:
            act(rig)
        except Crash:
            rig.restart(down_for="20s")
        status = resume(rig, name)
        rig.intercept = None
        rig.sandbox.clear_faults()
        rig.advance("5s")  # For what the app does not wait for, such as leaving a pool.
        return (
            struck(),
            status["state"],
            state(rig.sandbox),
            most_ever_billed(rig),
            len(rig.writes()) - before,
        )

    starts, *undisturbed, most, writes = play(lambda: _strike(rig, None, None))
    history = rig.http("GET", f"/api/stacks/{name}/runs").json()["runs"]
    expected = expected or ("released" if any("destroy" in run["reasons"] for run in history) else "ready")
    assert undisturbed[0] == expected, f"the undisturbed run ends as {rig.status(name)}"
    assert writes, "the scenario writes nothing"
    runs = 0
    for mishap in mishaps:
        for nth in range(writes if mishap == "lost_reply" else starts):
            _, *found, billed, _ = play(lambda mishap=mishap, nth=nth: _strike(rig, mishap, nth))
            assert found == undisturbed, f"{mishap} at write {nth}"
            assert billed <= most, f"{mishap} at write {nth} billed {billed}, not {most}"
            runs += 1
    print(f"{runs} disturbed runs")
    return runs


def _strike(rig, mishap, nth):
    """Arm the mishap, and return a function that tells how many writes have been started."""
    starts = count()
    if mishap == "lost_reply":
        rig.sandbox.inject("drop_after", write=True, skip=nth)

    async def intercept(activity, payload, call):
        if activity != "start" or next(starts) != nth or mishap == "lost_reply":
            return await call()
        if mishap == "twice_at_once":
            return (await asyncio.gather(call(), call()))[1]
        if mishap != "crash_before":
            await call()
        if mishap == "twice":
            return await call()
        raise Crash

    rig.intercept = intercept
    return lambda: next(starts)
