"""Claims whose containers have a read-only volume where the metadata file would go.

Such a container could not start with the file. The record keeps that through an API outage.
"""

import asyncio
from dataclasses import replace

from loguru import logger

from chassis.process.backoff import Backoff
from chassis.state.claims import PreparedClaim
from plugins.dra.claim_store import ClaimStoreFailure
from plugins.dra.metadata import is_covered_by
from plugins.dra.shared import Shared


def as_its_pods_allow(claim: PreparedClaim, shared: Shared) -> PreparedClaim:
    return replace(claim, has_read_only_run=True) if claim.title in _covered(shared) else claim


async def keep_marking(driver: str, shared: Shared) -> None:
    """For a pod that we hear of after its claim is prepared, as a claim's second pod."""
    store, backoff = shared.store, Backoff(first=0.5, cap=60.0)

    def unmarked() -> list[PreparedClaim]:
        covered, claims = _covered(shared), store.of_driver(driver).values()
        return [each for each in claims if each.title in covered and not each.has_read_only_run]

    while True:
        await shared.wakeup.wait_for(unmarked)
        try:
            async with store.locked():
                marked = {each.key: replace(each, has_read_only_run=True) for each in unmarked()}
                await store.save({**store.claims, **marked})
        except ClaimStoreFailure:  # The store reports it.
            await asyncio.sleep(backoff.next_delay())
            continue
        backoff.reset()
        for claim in marked.values():
            log_omission(claim)


def log_omission(claim: PreparedClaim) -> None:
    if claim.has_read_only_run:
        reason = "one of its containers has a read-only volume at /var/run or /run"
        logger.info("a claim gets no metadata files", claim=claim.title, reason=reason)


def _covered(shared: Shared) -> set[str]:
    return {
        f"{pod.namespace}/{claim}"
        for pod in shared.pods()
        for claim, path in pod.read_only_paths
        if not pod.has_ended and is_covered_by(path)
    }
