"""The prepared claims on disk, as one of possibly two instances sees them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from loguru import logger

from chassis.process.wakeup import Wakeup
from chassis.state.claims import Claims, StoredClaims, claims_file, read_claims
from chassis.state.file import CorruptState, UnusableState
from chassis.state.writer import blocked, in_thread

# Longer than the watchdog lets a frozen instance live.
_LOCK_PATIENCE = 15.0
_TRY_LOCK_EVERY = 0.01


class ClaimStoreFailure(Exception):
    pass


class ClaimStore:
    def __init__(self, state_dir: Path, wakeup: Wakeup) -> None:
        self.claims: Claims = {}  # as last read or written
        self.trouble = ""  # why the file cannot be read
        self.warning = ""
        self.why_blocked = ""  # while a write does not end
        self.needs_mending = False  # The file is lost or corrupt; `locked` writes it anew.
        self._directory = state_dir
        self._file = claims_file(state_dir)
        self._wakeup = wakeup
        self._turn = asyncio.Lock()

    def resources(self) -> set[str]:
        return {device.resource for claim in self.claims.values() for device in claim.devices}

    def of_driver(self, driver: str) -> Claims:
        return {key: claim for key, claim in self.claims.items() if claim.driver == driver}

    def read(self) -> None:
        before = self.claims, self.trouble
        self.trouble, self.needs_mending = "", False
        try:
            found = read_claims(self._directory, or_copy=False)
            if found is None and not self.claims:  # We may have restarted since it was removed.
                self.claims = read_claims(self._directory) or {}
        except CorruptState as error:
            self.warning = f"{error}; it is set aside"
            self.needs_mending = True
        except UnusableState as error:
            self.trouble = str(error)
        else:
            self.needs_mending = found is None and bool(self.claims)
            self.claims = self.claims if found is None else found
        if (self.claims, self.trouble) != before:
            self._file.copy(_stored(self.claims))  # The other instance may have written them.
            self._wakeup.notify()

    @contextlib.asynccontextmanager
    async def locked(self, patience: float = _LOCK_PATIENCE) -> AsyncIterator[None]:
        """Within it, `claims` is what the file holds, and nobody else changes either."""
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(patience):
                    await held.enter_async_context(self._turn)
                    await self._take_lock(held)
            except TimeoutError:
                raise ClaimStoreFailure(f"{self._file.lock_path} stays locked") from None
            self.read()
            if self.trouble:
                raise ClaimStoreFailure(self.trouble)
            if self.needs_mending:
                await self.save(self.claims)
            yield

    async def save(self, claims: Claims) -> None:
        """Only within `locked`."""
        stored = _stored(claims)
        try:
            await in_thread(lambda: self._file.write(stored), self._on_blocked)
        except OSError as error:
            raise self._failure(error) from error
        finally:
            self.why_blocked = ""
            self._wakeup.notify()
        if self.needs_mending:
            logger.warning("the claims file was lost or corrupt; written anew", claims=len(claims))
        self.claims, self.needs_mending = claims, False
        self._wakeup.notify()

    def _on_blocked(self) -> None:
        message, detail = trouble = blocked(self._file.path)
        logger.warning(message, detail=detail)
        self.why_blocked = str(trouble)
        self._wakeup.notify()

    async def _take_lock(self, held: contextlib.AsyncExitStack) -> None:
        while True:
            try:
                return held.enter_context(self._file.locked(wait=False))
            except BlockingIOError:
                await asyncio.sleep(_TRY_LOCK_EVERY)
            except OSError as error:
                raise self._failure(error) from error

    def _failure(self, error: OSError) -> ClaimStoreFailure:
        return ClaimStoreFailure(f"cannot write to {self._directory} ({error.strerror})")


def _stored(claims: Claims) -> StoredClaims:
    return StoredClaims([claim for _, claim in sorted(claims.items())])
