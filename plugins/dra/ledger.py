"""The prepared claims on disk, as one of possibly two instances sees them."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from loguru import logger

from chassis.bell import Bell
from chassis.claims import (
    FILE_NAME,
    LOCK_NAME,
    Claims,
    CorruptClaims,
    UnreadableClaims,
    encode_claims,
    read_claims,
)
from chassis.files import set_aside, try_lock, write_atomically

# Longer than the watchdog lets a frozen instance live.
_LOCK_PATIENCE = 15.0
_TRY_LOCK_EVERY = 0.01


class LedgerFailure(Exception):
    pass


class Ledger:
    def __init__(self, state_dir: Path, bell: Bell) -> None:
        self.claims: Claims = {}  # as last read or written
        self.trouble = ""  # why the file cannot be read
        self.warning = ""
        self.needs_mending = False  # The file is lost or corrupt; `locked` writes it anew.
        self._directory = state_dir
        self._bell = bell
        self._turn = asyncio.Lock()

    def resources(self) -> set[str]:
        return {device.resource for claim in self.claims.values() for device in claim.devices}

    def of_driver(self, driver: str) -> Claims:
        return {key: claim for key, claim in self.claims.items() if claim.driver == driver}

    def read(self) -> None:
        before = self.claims, self.trouble
        self.trouble, self.needs_mending = "", False
        try:
            found = read_claims(self._directory)
        except CorruptClaims as error:
            self.warning = f"{error}; it is set aside"
            self.needs_mending = True
        except UnreadableClaims as error:
            self.trouble = str(error)
        else:
            self.needs_mending = found is None and bool(self.claims)
            self.claims = self.claims if found is None else found
        if (self.claims, self.trouble) != before:
            self._bell.ring()

    @contextlib.asynccontextmanager
    async def locked(self, patience: float = _LOCK_PATIENCE) -> AsyncIterator[None]:
        """Within it, `claims` is what the file holds, and nobody else changes either."""
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(patience):
                    await held.enter_async_context(self._turn)
                    held.callback(os.close, await self._lock())
            except TimeoutError:
                raise LedgerFailure(f"{self._directory / LOCK_NAME} stays locked") from None
            self.read()
            if self.trouble:
                raise LedgerFailure(self.trouble)
            if self.needs_mending:
                await self.save(self.claims)
            yield

    async def save(self, claims: Claims) -> None:
        """Only within `locked`."""
        is_mending = self.needs_mending
        try:
            # A sick disk must not stall the loop.
            await asyncio.to_thread(self._write, encode_claims(claims), is_mending)
        except OSError as error:
            raise self._failure(error) from error
        if is_mending:
            logger.warning("the claims file was lost or corrupt; written anew", claims=len(claims))
        self.claims, self.needs_mending = claims, False
        self._bell.ring()

    def _write(self, data: bytes, is_mending: bool) -> None:
        path = self._directory / FILE_NAME
        if is_mending and os.path.lexists(path):
            set_aside(path)
        write_atomically(path, data, durable=True)

    async def _lock(self) -> int:
        try:
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            while (lock := try_lock(self._directory / LOCK_NAME)) is None:
                await asyncio.sleep(_TRY_LOCK_EVERY)
        except OSError as error:
            raise self._failure(error) from error
        return lock

    def _failure(self, error: OSError) -> LedgerFailure:
        return LedgerFailure(f"cannot write to {self._directory} ({error.strerror})")
