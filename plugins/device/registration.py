"""The loop of registration cycles, and the waiting between them."""

import time

from loguru import logger

from chassis.process.backoff import Backoff
from plugins.device.cycle import Cycle
from plugins.device.directory import PluginDirectory
from plugins.device.kubelet import KubeletSocket, PinnedFile, RegistrationQueue
from plugins.device.rivals import Patience
from plugins.device.state import PluginState

_LONGEST_DELAY = 10.0
# A registration that lasted this long was no part of a tight loop.
_STABLE_AFTER = 1.0


async def stay_registered(
    state: PluginState, directory: PluginDirectory, socket: KubeletSocket, queue: RegistrationQueue
) -> None:
    retries = Backoff(first=0.1, cap=_LONGEST_DELAY, free=2)
    patience = Patience()
    cause = "start"
    kubelet = await _wait_for_kubelet(state, socket)
    while True:
        state.directory_changed = True
        cycle = Cycle(state, directory, kubelet, patience)
        loss = await cycle.run(cause, queue)
        lasted = time.monotonic() - cycle.connected_at if cycle.connected_at else 0.0
        if lasted > _STABLE_AFTER:
            retries.reset()
        delay, cause = retries.next_delay(), loss.cause
        state.set_disconnected(loss.reason)
        logger.warning(
            "registration lost" if cycle.connected_at else "registration failed",
            resource=state.resource,
            cause=loss.cause,
            reason=loss.reason,
            retry_in=round(delay, 3),
        )
        with socket.watcher.alert():
            await state.wakeup.wait_for(kubelet.replaced, delay)
        former, kubelet = kubelet, await _wait_for_kubelet(state, socket)
        if former.replaced():
            cause = "kubelet_restarted"
            retries.reset()
            patience.reset()
        del former, cycle  # They pin the old socket.


async def _wait_for_kubelet(state: PluginState, socket: KubeletSocket) -> PinnedFile:
    logged = False

    def on_refusal(reason: str) -> None:
        nonlocal logged
        if not logged:
            logger.warning("waiting for the kubelet", resource=state.resource, reason=reason)
            logged = True
        state.set_disconnected(f"waiting for the kubelet ({reason})")
        state.strangers_heard_of.clear()

    return await socket.accepting(on_refusal)
