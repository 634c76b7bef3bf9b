"""Reservations, as they are stored, end, and are shown."""

from dataclasses import dataclass
from datetime import datetime

from capkeeper.sandbox import holds
from capkeeper.sandbox.gcp import api
from capkeeper.sandbox.simulation import Simulation, effect
from capkeeper.sandbox.store import Collection
from capkeeper.sandbox.wire import Json, present, timestamp

AUTO_DELETE_RETRY_SECONDS = 600


@dataclass
class Reservation:
    id: str  # projects/p/zones/z/reservations/name
    number: str
    description: str | None
    count: int  # its hold has what is assured, and billed
    properties: Json  # `instanceProperties`, as it is shown
    specific: bool
    policies: dict[str, str]
    shared_with: list[str]  # project numbers
    created: datetime
    delete_at: datetime | None = None
    status: str = "CREATING"


RESERVATIONS = Collection("gcp.reservations", Reservation)  # filed under their project


def remove(sim: Simulation, reservation: Reservation) -> None:
    holds.release(sim, holds.get(sim, reservation.id))
    sim[RESERVATIONS].delete(reservation.id)


def set_delete_at(sim: Simulation, reservation: Reservation, time: datetime | None) -> None:
    reservation.delete_at = time
    if time:
        sim.at(time, _auto_delete, reservation.id, timestamp(time))


@effect
def _auto_delete(sim: Simulation, id: str, time: str) -> None:
    reservation = sim[RESERVATIONS].get(id)
    if not (reservation and reservation.delete_at and timestamp(reservation.delete_at) == time):
        return
    if holds.get(sim, id).used and sim.behaviours.gcp_auto_delete_in_use == "waits":
        sim.later(AUTO_DELETE_RETRY_SECONDS, _auto_delete, id, time)
    else:
        remove(sim, reservation)


def view(sim: Simulation, reservation: Reservation, version: str) -> Json:
    hold, projects = holds.get(sim, reservation.id), reservation.shared_with
    degraded = reservation.status == "READY" and hold.count < reservation.count
    assured = degraded or sim.behaviours.gcp_assured_count == "always"
    return present(
        kind="compute#reservation",
        id=reservation.number,
        creationTimestamp=api.pacific(reservation.created),
        selfLink=api.link(reservation.id, version),
        zone=api.link(api.scope_of(reservation.id), version),
        description=reservation.description,
        name=api.name_of(reservation.id),
        specificReservation={
            "instanceProperties": reservation.properties,
            "count": str(reservation.count),
            "inUseCount": str(hold.used),
            **({"assuredCount": str(hold.count)} if assured else {}),
        },
        specificReservationRequired=reservation.specific,
        status="DEGRADED" if degraded else reservation.status,
        shareSettings=present(
            shareType="SPECIFIC_PROJECTS" if projects else "LOCAL",
            projects=projects,
            projectMap={project: {"projectId": project} for project in projects},
        ),
        resourcePolicies={name: api.link(id, version) for name, id in reservation.policies.items()},
        resourceStatus={"specificSkuAllocation": {}},
        reservationSharingPolicy={"serviceShareType": "DISALLOW_ALL"},
        deleteAtTime=reservation.delete_at and api.pacific(reservation.delete_at),
    )
