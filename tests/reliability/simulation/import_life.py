"""A life of two stacks that want one reservation, which they import, resize, forget and hand over."""

import math
from contextlib import suppress

from capkeeper.core.model import READ_LAG
from capkeeper.host import Crash
from tests.reliability.simulation import events, progress_checks
from tests.reliability.simulation.events import repeat
from tests.reliability.simulation.life import Life
from tests.support import arm, existing
from tests.support.existing import counts, importing
from tests.support.stacks import CLOUDS, set_stock, stack

NAMES = ("shop", "rival")


class OneCloud:
    ceiling = None

    def __init__(self, chance):
        self.cloud = chance.choice(CLOUDS)

    def prepare(self, sandbox):
        pass

    def every_cloud(self):
        return [self.cloud]


def race(life, chance):
    if chance.random() < 0.7:
        chance.choice([events.blip, events.crash, events.outage, repeat])(life, chance)
    for name in chance.sample(NAMES, 2):
        life.import_into(name, chance)


def apply(life, chance):
    life.import_into(chance.choice(NAMES), chance)


def forget(life, chance):
    life.end(life.holder or chance.choice(NAMES), "forget")


def hand_over(life, chance):
    """The other stack asks while the holder may still be letting go."""
    name = life.holder or NAMES[0]
    life.end(name, "forget")
    life.live(chance.choice([0, 1, 30]))
    life.import_into(NAMES[1 - NAMES.index(name)], chance)


def destroy(life, chance):
    losers = [name for name in NAMES if name != life.holder]
    life.end(chance.choice(losers if chance.random() < 0.7 else NAMES), "destroy")


def stock(life, chance):
    life.note("stock", left := chance.choice([0, 1, 9]))
    set_stock(life.rig, life.stacks.cloud, left)


def restart(life, chance):
    life.restart(chance.choice(["1s", "20m"]))


EVENTS = {
    race: 3, apply: 3, forget: 3, hand_over: 3, destroy: 2, stock: 1, repeat: 1, restart: 1,
    events.blip: 2, events.outage: 2, events.crash: 2,
}  # fmt: skip


class ImportLife(Life):
    def __init__(self, rig, seed):
        super().__init__(rig, seed)
        self.stacks, self.opening = OneCloud(self.chance("stack")), race
        self.id, self.held, self.holder, self.statuses = None, 3, None, {}
        self.least = dict.fromkeys(NAMES, math.inf)
        """By stack, the lowest count that it has been asked for since it was last at rest."""
        self.before_import = self.held

    def _set_the_scene(self):
        super()._set_the_scene()
        self.id = existing.make(self.rig, self.stacks.cloud, self.held)
        self.rig.advance(self.rig.now + 3 * self.lag)

    def _live_through_events(self):
        chance = self.chance("events")
        for index, event in enumerate([race, *(events.weighted(chance, EVENTS) for _ in range(6))]):
            event(self, self.chance(index))
            self.live(chance.choice([0, 0.5, 5, 30, 30]))

    def _let_the_clouds_return(self):
        self.rig.intercept = None
        self.faults.clear()
        self.live_until(self.rig.now + progress_checks.TIME_TO_SETTLE + self.slack)
        assert "working" not in [each["state"] for each in self.statuses.values()], "not settled"

    def _converge(self):
        pass

    def _end(self):
        """Once both are forgotten, nothing of capkeeper's is left, and a third stack can release it."""
        for name in NAMES:
            self.end(name, "forget")
        self.live_until(self.rig.now + 2 * READ_LAG + self.slack)
        assert {each["state"] for each in self.statuses.values()} == {"forgotten"}, "not forgotten"
        for id in (left := counts(self.rig)):
            assert not any("capkeeper" in key for key in existing.tags(id) or {}), f"a mark is left on {id}"
            assert existing.end(id) is None, f"an end is left on {id}"
        if left.get(self.id) and len(left) == 1 and not self._is_left_failed():
            self.rig.apply(
                stack(importing(self.stacks.cloud, left[self.id], self.id), name="third"), wait=False
            )
            self.rig.advance(self.rig.now + READ_LAG + self.slack)
            assert self.rig.status("third")["state"] == "ready", (
                f"not imported again: {self.rig.status('third')}"
            )
            self.rig.destroy("third", wait=False)
            self.rig.advance(self.rig.now + READ_LAG + self.slack)
            assert counts(self.rig) == {}, "leaked"

    def _is_left_failed(self):
        """Tell whether Azure shows the reservation as failed, as it does if it refused the repair too."""
        if self.stacks.cloud != "azure":
            return False
        return arm.get(self.rig.sandbox, self.id)["properties"]["provisioningState"] == "Failed"

    def import_into(self, name, chance):
        count, top = chance.randint(1, 5), chance.choice([{}, {"ttl": "30h"}])
        self.note("apply", name, count, top)
        self.least[name] = min(self.least[name], count)
        self._send("PUT", name, stack(importing(self.stacks.cloud, count, self.id), name=name, **top))

    def end(self, name, how):
        self.note(how, name)
        self.least[name] = 0 if how == "destroy" else self.least[name]
        self._send(*(("DELETE", name) if how == "destroy" else ("POST", f"{name}/forget")))

    def _send(self, method, path, body=None):
        while True:
            with suppress(Crash):
                answer = self.rig.http(method, f"/api/stacks/{path}", body)
                assert answer.status == 202 or "forgotten" in answer.json()["detail"], answer.body
                return
            self.restart("5s")

    def _check(self):
        rig, key = self.rig, self.id.lower()
        known = [name for name in NAMES if rig.host.entity_state(f"@stack@{name}")]
        self.status = self.statuses = {name: rig.stored_status(name) for name in known}
        holders = [name for name in known if key in _held_by(self.statuses[name])]
        assert len(holders) < 2, "two stacks hold it"
        held, *others = (found := counts(rig)).pop(self.id, 0), *found
        assert not (held and others), f"bought beside the import: {others}"
        # A rollback may go back to the count that it was imported with.
        least = min(self.least[name] for name in [*([self.holder] if self.holder else NAMES), *holders])
        assert held >= min(self.held, least, self.before_import), f"let go: {self.held} became {held}"
        self.held, self.holder = held, next(iter(holders), None)
        self.before_import = self.before_import if holders else held
        for name, status in self.statuses.items():
            if status["state"] in ("ready", "forgotten", "released") and not status["run"]:
                self.least[name] = status["resources"]["web"]["wanted"] or math.inf
                self.before_import = held if name == self.holder else self.before_import


def _held_by(status):
    return [each["id"].lower() for resource in status["resources"].values() for each in resource["holdings"]]
