"""The health that pods' statuses show. It plays no part in scheduling."""

import itertools
import time

from plugins.dra.edits import why_lost
from plugins.dra.shared import Shared
from protos import drahealth_pb2 as api

# The kubelet turns a device Unknown after 30 s of silence, and when any instance's stream ends.
RESEND_EVERY = 5.0
_MOST_DEVICES = 16_384  # The kubelet keeps no more.


def problems_by_device(driver: str, shared: Shared) -> dict[str, str]:
    """Claimed devices come first, and stay when they are no longer offered."""
    problems, feed, settings = {}, shared.feed, shared.settings
    for claim in shared.store.of_driver(driver).values():
        for device in claim.devices:
            if not feed.is_awaited(device.resource):
                found = feed.find(device.resource, device.id)
                problems[device.name] = why_lost(claim, device, feed, settings) or (
                    found.unit.problem if found else ""
                )
    for name, offered in feed.offered(driver).items():
        problems.setdefault(name, offered.unit.problem)
    return dict(itertools.islice(problems.items(), _MOST_DEVICES))


def health_message(pool: str, problems: dict[str, str]) -> api.NodeWatchResourcesResponse:
    message, now = api.NodeWatchResourcesResponse(), int(time.time())
    for name, problem in problems.items():
        message.devices.add(
            device=api.DeviceIdentifier(pool_name=pool, device_name=name),
            health=api.UNHEALTHY if problem else api.HEALTHY,
            last_updated_time=now,
            message=problem[:150],  # The whole list must fit in 4 MiB.
        )
    return message
