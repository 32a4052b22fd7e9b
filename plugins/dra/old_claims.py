"""Claims that an earlier release prepared. Their records lack what a metadata file needs."""

import asyncio

from loguru import logger

from chassis.process.backoff import Backoff
from chassis.state.claims import PreparedClaim
from plugins.cluster.client import ApiFailure
from plugins.dra.allocation import Allocation, fetch_allocation
from plugins.dra.claim_store import ClaimStore, ClaimStoreFailure
from plugins.dra.shared import Shared
from plugins.hand_over import Refusal


async def complete_record(store: ClaimStore, key: tuple[str, str], allocation: Allocation) -> None:
    """Only within the store's `locked`."""
    known = store.claims.get(key)
    if known and known.pod_claim is None and allocation.is_that_of(known):
        await store.save({**store.claims, key: allocation.completed(known)})
        logger.info("a claim of an earlier release now has metadata files", claim=known.title)


async def keep_completing(driver: str, shared: Shared) -> None:
    """The kubelet does not prepare a claim again for a restarted container, or for a second pod."""
    store, backoff = shared.store, Backoff(first=0.5, cap=60.0)
    ended: set[str] = set()  # UIDs

    def incomplete() -> list[PreparedClaim]:
        claims = store.of_driver(driver).values()
        return [each for each in claims if each.pod_claim is None and each.uid not in ended]

    while True:
        claim, *_ = await shared.wakeup.wait_for(incomplete)
        try:
            names = claim.namespace, claim.name, claim.uid
            allocation = await fetch_allocation(shared.api, driver, *names)
            if allocation.is_that_of(claim):
                async with store.locked():
                    await complete_record(store, claim.key, allocation)
            else:
                ended.add(claim.uid)
            backoff.reset()
        except Refusal:
            ended.add(claim.uid)
        except (ApiFailure, ClaimStoreFailure):  # The slices and the store report these.
            await asyncio.sleep(backoff.next_delay())
