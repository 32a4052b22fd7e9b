"""The loop of registration cycles, and the waiting between them."""

import time

from loguru import logger

from chassis.files import connect_error
from chassis.process.backoff import Backoff
from plugins.device.cycle import LOOK_AGAIN_AFTER, Cycle
from plugins.device.directory import PinnedFile, PluginDirectory
from plugins.device.rivals import Patience
from plugins.device.state import PluginState

_LONGEST_DELAY = 10.0
# A registration that lasted this long was no part of a tight loop.
_STABLE_AFTER = 1.0
# A pod bound while the kubelet was down fails for good unless we register within 0.5 s.
_LONGEST_PROBE_INTERVAL = 0.1


async def stay_registered(state: PluginState, directory: PluginDirectory) -> None:
    retries = Backoff(first=0.1, cap=_LONGEST_DELAY, free=2)
    patience = Patience()
    cause = "start"
    kubelet = await _wait_for_kubelet(state, directory)
    try:
        while True:
            state.directory_changed = True
            cycle = Cycle(state, directory, kubelet, patience)
            loss = await cycle.run(cause)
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
            await state.wakeup.wait_for(kubelet.replaced, delay)
            former, kubelet = kubelet, await _wait_for_kubelet(state, directory)
            if former.replaced():
                cause = "kubelet_restarted"
                retries.reset()
                patience.reset()
            former.close()
    finally:
        kubelet.close()


async def _wait_for_kubelet(state: PluginState, directory: PluginDirectory) -> PinnedFile:
    """Its socket, once that accepts. By then it has swept the directory, so ours will last."""
    probes = Backoff(first=0.001, cap=_LONGEST_PROBE_INTERVAL)
    logged = False
    while True:
        try:
            kubelet = PinnedFile(directory.kubelet_socket)
            if (refusal := connect_error(directory.kubelet_socket)) is None:
                return kubelet
            kubelet.close()
            raise refusal
        except OSError as error:
            reason = f"{directory.kubelet_socket}: {error.strerror}"
            absent = isinstance(error, FileNotFoundError)
        if not logged:
            logger.warning("waiting for the kubelet", resource=state.resource, reason=reason)
            logged = True
        state.set_disconnected(f"waiting for the kubelet ({reason})")
        state.directory_changed = False
        state.strangers_heard_of.clear()
        await state.wakeup.wait(LOOK_AGAIN_AFTER if absent else probes.next_delay())
        if state.directory_changed:  # A new socket exists a moment before it listens.
            probes.reset()
