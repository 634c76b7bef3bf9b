"""The allocation, played against clouds that grant all or nothing."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capkeeper.core.model import Error
from capkeeper.core.resources.capacity import allocation, moves
from capkeeper.core.resources.capacity.allocation import MAX_MACHINES, Demand, Held, Layout, Slot
from capkeeper.core.resources.capacity.hunt import SlotMemory

STOCKOUT = Error(kind="stockout", code="NoStock", message="none free")


@dataclass
class Market:
    """Runs passes in the planner's order: ask while there is something to ask, then give back."""

    demand: Demand
    stock: dict
    holdings: dict = field(default_factory=dict)
    notes: dict = field(default_factory=dict)

    def run_pass(self):
        self.asks, self.bought, self.released, self.peak = Counter(), 0, 0, self.units
        slots = {slot.key: slot for slot in self.demand.slots}
        for key in slots:
            self.notes[key] = self.notes.get(key, SlotMemory()).for_new_pass()
        for _ in range(1000):
            if asks := allocation.next_asks(self.demand, self.holdings, self.supplies):
                for key, machines in asks.items():
                    self.ask(slots[key], machines)
            elif spare := allocation.surplus([self.demand], self.holdings):
                for key, machines in spare.items():
                    self.move(self.holdings[key].slot, -machines)
                    self.released += machines
            else:
                return self
        raise AssertionError("the pass does not end")

    def ask(self, slot, machines):
        assert machines > 0
        self.asks[slot.key] += 1
        if machines > self.stock.get(slot.key, 0):
            self.notes[slot.key] = self.notes[slot.key].refused(machines, STOCKOUT)
            return
        self.notes[slot.key] = self.notes[slot.key].granted(machines)
        self.move(slot, machines)
        self.bought += machines
        self.peak = max(self.peak, self.units)

    def move(self, slot, machines):
        held = self.holdings.get(slot.key, Held(slot, 0))
        self.holdings[slot.key] = replace(held, machines=held.machines + machines)
        self.stock[slot.key] = self.stock.get(slot.key, 0) - machines
        assert held.used <= self.holdings[slot.key].machines <= MAX_MACHINES

    @property
    def supplies(self):
        return {key: notes.supply for key, notes in self.notes.items()}

    @property
    def units(self):
        return sum(held.machines * held.slot.weight for held in self.holdings.values())

    @property
    def held(self):
        return {key: held.machines for key, held in self.holdings.items() if held.machines}


def demand_for(count, layout, *sources, least=None, weights=(1, 1, 1)):
    """Each source is a string of zones. The slot of source 0 in zone a is `0a`."""
    slots = (Slot(f"{i}{zone}", zone, weights[i], i) for i, zones in enumerate(sources) for zone in zones)
    return Demand(count, count if least is None else least, layout, tuple(slots))


def holding(**machines):
    """`s0a=4` holds four in slot `0a`, from before the hunt."""
    return {key[1:]: Held(Slot(key[1:], key[-1]), n, inherited=n) for key, n in machines.items()}


# Hypothesis validates each strategy that it has not seen, so these are not built anew for each example.
ZONE_LISTS = st.builds(
    lambda order, n: order[:n], st.sampled_from([*permutations("abcd")]), st.integers(1, 4)
)
STOCKS = st.integers(0, 6) | st.integers(0, 40)


@st.composite
def markets(
    draw, layouts=("even", "any", "packed", "single"), weights=(1, 1, 2, 4), held=False, most_sources=3
):
    count = draw(st.integers(0, 40))
    demand = demand_for(
        count,
        draw(st.sampled_from(layouts)),
        *draw(st.lists(ZONE_LISTS, min_size=1, max_size=most_sources)),
        least=draw(st.just(count) | st.integers(0, count)),
        weights=[draw(st.sampled_from(weights)) for _ in range(3)],
    )
    market = Market(demand, {slot.key: draw(STOCKS) for slot in demand.slots})
    unlisted = [Slot(f"old-{zone}", zone, draw(st.sampled_from(weights))) for zone in "ae"]
    for slot in draw(st.lists(st.sampled_from([*demand.slots, *unlisted]), max_size=6)) if held else []:
        machines = draw(st.integers(1, 20))
        used = draw(st.just(0) | st.integers(0, machines))
        market.holdings[slot.key] = Held(slot, machines, used, inherited=machines)
    return market


def most_to_be_had(market):
    """Up to the count, worked out from the manifest's rules rather than by the code under test."""
    demand, in_zone = market.demand, Counter()
    for slot in demand.slots:
        in_zone[slot.zone] += (market.stock[slot.key] + market.held.get(slot.key, 0)) * slot.weight
    if demand.layout != "even":
        return min(demand.count, max(in_zone.values()) if demand.layout == "single" else in_zone.total())
    first, shares = [slot for slot in demand.slots if slot.source == 0], Counter()
    for unit in range(demand.count):  # Deal whole machines round the zones.
        shares[first[unit // first[0].weight % len(first)].zone] += 1
    return (shares & in_zone).total()


@pytest.mark.slow
@given(markets(layouts=("even", "any", "packed"), held=True))
def test_a_pass_gets_all_that_stock_and_layout_allow(market):
    possible = most_to_be_had(market)
    market.run_pass()
    assert market.demand.count - allocation.missing(market.demand, market.holdings) == possible


@given(markets(layouts=("single",)))
def test_single_ends_in_one_zone_and_reaches_the_count_or_min_if_any_zone_has_it(market):
    possible, demand = most_to_be_had(market), market.demand
    market.run_pass()
    assert len({key[-1] for key in market.held}) <= 1
    assert market.units >= max(bar for bar in (0, demand.min, demand.count) if bar <= possible)


@given(markets(layouts=("single",), held=True))
def test_single_reaches_the_count_from_any_unused_holdings(market):
    market.holdings = {key: replace(held, used=0) for key, held in market.holdings.items()}
    possible = most_to_be_had(market)
    market.run_pass()
    assert (allocation.missing(market.demand, market.holdings) == 0) == (possible == market.demand.count)


@given(markets())
def test_a_pass_never_overshoots_by_a_whole_machine(market):
    demand = market.run_pass().demand
    rounding = max(slot.weight for slot in demand.slots) - 1
    allowed = {
        "any": demand.count + rounding,
        "packed": demand.count + rounding,
        "even": demand.count + rounding * len(allocation.shares(demand, {})),
        "single": 2 * demand.count + rounding,  # A move to a better zone acquires before it releases.
    }
    assert market.peak <= allowed[demand.layout]


@given(markets(layouts=("even", "any", "packed"), weights=(1,)))
def test_a_source_is_used_only_when_the_better_ones_are_empty(market):
    market.run_pass()
    for slot in market.demand.slots:
        rivals = [o for o in market.demand.slots if market.demand.layout != "even" or o.zone == slot.zone]
        if slot.key in market.held:
            assert not any(market.stock[other.key] for other in rivals if other.source < slot.source)
    assert market.released == 0


@given(markets(layouts=("any",), weights=(1,)))
def test_any_is_as_even_as_stock_allows(market):
    held = market.run_pass().held
    for slot in market.demand.slots:
        fullest = max(held.get(other.key, 0) for other in market.demand.slots if other.source == slot.source)
        assert held.get(slot.key, 0) >= fullest - 1 or market.stock[slot.key] == 0


@given(markets(layouts=("packed",), most_sources=1))
def test_packed_takes_one_zone_if_any_has_the_count_and_else_leaves_stock_in_only_one(market):
    demand = market.demand
    whole = any(market.stock[slot.key] * slot.weight >= demand.count for slot in demand.slots)
    held = market.run_pass().held
    assert len(held) <= 1 or not whole
    assert sum(market.stock[key] > 0 for key in held) <= 1


@given(markets(layouts=("packed",), weights=(1,), held=True))
def test_packed_opens_a_zone_only_when_its_source_has_no_more_in_the_zones_it_holds(market):
    zones, slots = {held.slot.zone for held in market.holdings.values()}, market.demand.slots
    stock, before = dict(market.stock), market.held
    market.run_pass()
    for opened in (slot for slot in slots if slot.zone not in zones and slot.key in market.held):
        for old in (slot for slot in slots if slot.zone in zones and slot.source == opened.source):
            assert market.held.get(old.key, 0) == before.get(old.key, 0) + stock[old.key]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(0, 36))
def test_packed_shrinks_into_the_fewest_zones(sizes, count):
    holdings = holding(**{f"s0{zone}": size for zone, size in zip("abcd", sizes, strict=False)})
    market = Market(demand_for(min(count, sum(sizes)), "packed", "abcd"), {}, holdings).run_pass()
    fewest = next(n for n in range(5) if sum(sorted(sizes, reverse=True)[:n]) >= market.demand.count)
    assert (len(market.held), market.units) == (fewest, market.demand.count)


def test_packed_shrinks_the_worse_source_first_and_then_a_zone_that_it_can_empty():
    holdings = holding(s0a=3, s1c=4) | {"0b": Held(Slot("0b", "b"), 2, used=1)}
    assert allocation.surplus([demand_for(2, "packed", "ab", "c")], holdings) == {"1c": 4, "0a": 3}


@given(st.integers(1, MAX_MACHINES), st.integers(0, MAX_MACHINES), st.sampled_from(get_args(Layout)))
def test_halving_finds_a_zones_stock_in_a_logarithmic_number_of_asks(count, stock, layout):
    market = Market(demand_for(count, layout, "a"), {"0a": stock}).run_pass()
    assert market.units == min(count, stock)
    assert market.asks.total() <= count.bit_length() + 1


@given(markets())
def test_many_slots_take_a_logarithmic_number_of_asks_each(market):
    demand = replace(market.demand, count=market.demand.count * 20, min=market.demand.min * 20)
    market = Market(demand, {key: stock * 19 for key, stock in market.stock.items()}).run_pass()
    assert max(market.asks.values(), default=0) <= 3 * demand.count.bit_length()


def test_a_zone_that_was_empty_costs_one_ask_a_pass():
    market = Market(demand_for(500, "any", "abc"), {}).run_pass()
    assert market.run_pass().asks == {"0a": 1, "0b": 1, "0c": 1}


@given(markets(held=True))
def test_surplus_is_unused_and_leaves_the_count_and_every_share(market):
    demand, before = market.demand, market.holdings
    spare = allocation.surplus([demand], before)
    after = {key: replace(held, machines=held.machines - spare.get(key, 0)) for key, held in before.items()}
    assert all(held.used <= held.machines <= before[key].machines for key, held in after.items())
    assert allocation.units_held(after) >= min(demand.count, allocation.units_held(before))
    assert allocation.missing(demand, after) == allocation.missing(demand, before)
    assert allocation.surplus([demand], after) == {}


@given(markets(weights=(1,), held=True))
def test_every_unused_unit_over_the_count_goes(market):
    market.holdings = {key: replace(held, used=0) for key, held in market.holdings.items()}
    assert market.run_pass().units <= market.demand.count


@given(markets(held=True))
def test_a_change_never_ends_with_less_than_was_held_and_is_wanted(market):
    before = market.units
    assert market.run_pass().units >= min(before, market.demand.count)


@given(
    markets(layouts=("even", "any", "packed"), held=True) | markets(("single",), held=True, most_sources=1)
)
def test_a_second_pass_in_an_unchanged_world_buys_and_releases_nothing(market):
    market.run_pass().run_pass()
    assert (market.bought, market.released) == (0, 0)


@pytest.mark.slow
@given(markets(layouts=("single",)))
def test_single_with_several_sizes_tries_other_zones_only_while_short_and_never_loses_by_it(market):
    units, short = market.run_pass().units, allocation.missing(market.demand, market.holdings)
    market.run_pass()
    assert market.units >= units
    assert short or not market.asks


@given(markets())
def test_min_is_given_up_exactly_when_it_is_out_of_reach(market):
    demand = market.demand
    hopeful = allocation.can_reach_min(demand, {}, {})
    market.run_pass()
    met = allocation.units_towards_min(demand, market.holdings) >= demand.min
    assert hopeful
    assert allocation.can_reach_min(demand, market.holdings, market.supplies) == met


@pytest.mark.slow
@given(markets(held=True), st.integers(0, 40), st.sampled_from(["a", "ba", "dcb"]))
def test_during_a_lead_nothing_goes_that_either_step_needs(market, count, zones):
    coming = demand_for(count, market.demand.layout, zones, weights=[market.demand.slots[0].weight])
    demands, before = [market.demand, coming], market.holdings
    spare = allocation.surplus(demands, before)
    after = {key: replace(held, machines=held.machines - spare.get(key, 0)) for key, held in before.items()}
    for demand in demands:
        assert allocation.missing(demand, after) == allocation.missing(demand, before)


def test_even_gives_the_remainder_to_the_first_zones():
    assert allocation.next_asks(demand_for(8, "even", "abc"), {}, {}) == {"0a": 3, "0b": 3, "0c": 2}


def test_shrinking_takes_the_unlisted_first_and_then_the_least_preferred():
    holdings = holding(s0a=3, s0b=3, s1a=2, s9a=1)
    assert allocation.surplus([demand_for(7, "any", "ab", "a")], holdings) == {"9a": 1, "1a": 1}
    assert allocation.surplus([demand_for(5, "any", "ab", "a")], holdings) == {"9a": 1, "1a": 2, "0b": 1}


def test_an_old_size_stays_in_the_zone_where_the_new_one_is_out_of_stock():
    market = Market(demand_for(4, "even", "ab"), {"0a": 9}, holding(s9a=2, s9b=2))
    assert market.run_pass().held == {"0a": 2, "9b": 2}


@pytest.mark.parametrize(("stock", "end"), [({}, {"0a": 4, "0b": 4}), ({"0b": 4}, {"0b": 8})])
def test_a_change_to_single_lets_go_of_a_zone_only_when_another_has_the_count(stock, end):
    assert Market(demand_for(8, "single", "ab"), stock, holding(s0a=4, s0b=4)).run_pass().held == end


def test_single_does_not_move_away_from_running_machines():
    holdings = {"0a": Held(Slot("0a", "a"), 4, used=1)}
    assert Market(demand_for(8, "single", "ab"), {"0b": 8}, holdings).run_pass().held == {"0a": 4}


@pytest.mark.parametrize("layout", ["even", "any"])
def test_six_hundred_slots_fill_and_drain(layout):
    demand = demand_for(20_000, layout, *[[f"z{n}" for n in range(200)]] * 3)
    stock = {slot.key: 100 if slot.source == 2 else index % 60 for index, slot in enumerate(demand.slots)}
    market = Market(demand, stock).run_pass()
    assert (market.units, market.peak) == (20_000, 20_000)
    market.demand = replace(demand, count=1000, min=1000)
    assert market.run_pass().units == 1000


def rebalance(market):
    """Make moves until there is none, and yield the holdings and units before each one that is granted."""
    market.notes = {slot.key: SlotMemory() for slot in market.demand.slots}
    for _ in range(1000):
        if not (move := moves.next_move([market.demand], market.holdings, market.supplies)):
            return
        before, units = market.held, market.units
        market.ask(*move)
        for key, machines in allocation.surplus([market.demand], market.holdings).items():
            market.move(market.holdings[key].slot, -machines)
        if market.units != units or market.held != before:
            yield before, units
        else:
            assert market.notes[move[0].key].error, "it bought only to give back"
    raise AssertionError("the moves do not end")


@st.composite
def fallen_back(draw, **keys):
    """Return a market that met its count while the first source was sold out, and now has new stock."""
    market = draw(markets(**keys))
    slots = [*market.demand.slots]
    slots += [Slot(f"9{zone}", zone, slots[-1].weight, 9) for zone in "abcd"]
    later = market.stock
    market.demand = replace(market.demand, slots=tuple(slots))
    market.stock = {slot.key: 99 if slot.source == 9 else slot.source for slot in slots}
    for key, held in market.run_pass().holdings.items():
        used = draw(st.just(0) | st.integers(0, held.machines))
        market.holdings[key] = replace(held, used=used, inherited=held.machines)
    market.stock = later
    return market


@given(fallen_back())
def test_every_move_goes_to_a_better_source_and_keeps_the_count_and_the_layout(market):
    demand = market.demand
    for before, units in rebalance(market):
        [grown] = (key for key in market.held if market.held[key] > before.get(key, 0))
        shrunk = [key[0] for key in before if market.held.get(key, 0) < before[key]]
        assert min(shrunk) >= grown[0] < max(shrunk)
        assert demand.count <= market.units <= units
        assert not allocation.missing(demand, market.holdings)
        assert demand.layout != "single" or len({key[-1] for key in market.held}) == 1


@pytest.mark.slow
@given(fallen_back(layouts=("even", "any", "packed"), weights=(1,)))
def test_no_unused_unit_stays_where_a_better_source_has_stock(market):
    list(rebalance(market))
    for key, held in market.holdings.items():
        rivals = [o for o in market.stock if market.demand.layout != "even" or o[-1] == key[-1]]
        assert held.used == held.machines or not any(market.stock[o] for o in rivals if o[0] < key[0])


@pytest.mark.parametrize(
    ("layout", "weights", "held", "stock", "end"),
    [
        ("any", (1, 1), {"s1c": 6}, {"0a": 9, "0b": 9}, {"0a": 3, "0b": 3}),
        ("packed", (1, 1), {"s1c": 6}, {"0a": 5, "0b": 9}, {"0b": 6}),
        ("single", (1, 1), {"s1c": 6}, {"0a": 5, "0b": 6}, {"0b": 6}),
        ("single", (1, 1), {"s1c": 6}, {"0a": 5, "0b": 5}, {"1c": 6}),
        ("any", (4, 1), {"s1c": 6}, {"0a": 9}, {"0a": 1, "1c": 2}),
        ("any", (1, 4), {"s1c": 2}, {"0a": 9}, {"0a": 6}),
        ("any", (1, 3), {"s1c": 2}, {"0a": 5}, {"0a": 3, "1c": 1}),
    ],
)
def test_where_six_units_move_to(layout, weights, held, stock, end):
    holdings = {key: replace(h, slot=Slot(key, "c", weights[1])) for key, h in holding(**held).items()}
    market = Market(demand_for(6, layout, "ab", "c", weights=weights), stock, holdings)
    list(rebalance(market.run_pass()))
    assert market.held == end


def test_what_cannot_be_given_back_is_not_replaced():
    demands, holdings = [demand_for(4, "any", "a", "a")], holding(s1a=4)
    assert moves.next_move(demands, holdings, {}) == (demands[0].slots[0], 4)
    assert moves.next_move(demands, holdings, {}, fixed={"1a"}) is None
