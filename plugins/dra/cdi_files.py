"""Each prepared claim's CDI file, and the metadata files that it mounts, kept true: the runtime
reads them at every container start."""

import contextlib
import os
from pathlib import Path

from loguru import logger

from chassis.files import list_directory
from chassis.names import MAX_NAME, dns_name
from chassis.state.claims import ClaimedDevice, PreparedClaim
from plugins.cdi.files import encoded, read_file, set_file, set_files
from plugins.dra import metadata
from plugins.dra.claim_store import ClaimStoreFailure
from plugins.dra.edits import ClaimEdits, edits_of
from plugins.dra.metadata_files import MetadataFailure, read_metadata, set_metadata
from plugins.dra.shared import Shared
from plugins.leader_lock import LeaderLock

# For what the bus does not tell of: a removed file, a late link, the other instance's claims.
_LOOK_AGAIN_AFTER = 1.0
_LOCK_PATIENCE = 0.5


class CdiFiles:
    def __init__(self, driver: str, shared: Shared) -> None:
        self.trouble = ""
        self._driver, self._prefix = driver, f"{driver}-device_"
        self._settings, self._directory = shared.settings, shared.settings.cdi_dir
        self._registry = shared.settings.plugin_registry
        self._feed, self._store, self._wakeup = shared.feed, shared.store, shared.wakeup
        self._leader_lock = LeaderLock(shared.settings.state_dir / f"cdi-{driver}.lock")
        self._meant: dict[Path, bytes | None] = {}  # as of our last look
        self._lacking: dict[str, dict[ClaimedDevice, str]] = {}  # by claim UID

    def write(self, claim: PreparedClaim) -> ClaimEdits:
        """Also the files of the claims that need second paths beside it."""
        claims = [each for each in self._known_claims() if each.namespace == claim.namespace]
        edits = edits_of({claim, *claims}, self._feed, self._settings)
        for uid, each in edits.items():
            set_files(each.metadata, set_metadata)
            set_file(self._path(uid), encoded(each.spec))
        return edits[claim.uid]

    def remove(self, uid: str) -> None:
        set_file(self._path(uid), None)
        set_files(dict.fromkeys(self._metadata_files(uid)), set_metadata)

    async def keep_true(self) -> None:
        with contextlib.closing(self._leader_lock):
            while True:
                version, trouble = self._feed.version, ""
                try:
                    await self._look()
                except MetadataFailure as error:
                    trouble = f"cannot write to {self._registry}: {error.strerror}"
                except OSError as error:
                    trouble = f"cannot write to {self._directory}: {error.strerror}; see --cdi-dir"
                if trouble != self.trouble:
                    if trouble:
                        logger.warning("cannot write CDI files; will keep trying", reason=trouble)
                    self.trouble = trouble
                    self._wakeup.notify()
                await self._wait_for_other_version_than(version)

    async def _wait_for_other_version_than(self, version: int) -> None:
        await self._wakeup.wait_for(lambda: self._feed.version != version, _LOOK_AGAIN_AFTER)

    async def _look(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._store.read()
        meant = self._should_be()
        if self._store.needs_mending or self._to_change(meant):
            async with contextlib.AsyncExitStack() as stack:
                # Bad news must get out even if the state directory fails or hangs.
                with contextlib.suppress(ClaimStoreFailure):
                    await stack.enter_async_context(self._store.locked(_LOCK_PATIENCE))
                self._store.read()
                meant = self._should_be()
                set_files({path: meant[path] for path in self._to_change(meant)}, _set)
        self._meant = meant

    def _to_change(self, meant: dict[Path, bytes | None]) -> list[Path]:
        """Two instances may disagree, so one that is not the leader acts only on news."""
        leads = self._leader_lock.take() or self._leader_lock.trouble

        def is_news(path: Path) -> bool:
            # A leader of an earlier release writes no metadata files.
            is_missing = metadata.is_metadata(path) and not os.path.exists(path)
            return is_missing or self._meant.get(path, meant[path]) != meant[path]

        return [path for path in meant if (leads or is_news(path)) and _read(path) != meant[path]]

    def _should_be(self) -> dict[Path, bytes | None]:
        names = [] if self._store.trouble else list_directory(self._directory)
        ours = (name for name in names if name.startswith(self._prefix) and name.endswith(".json"))
        meant: dict[Path, bytes | None] = dict.fromkeys(self._directory / name for name in ours)
        meant |= dict.fromkeys([] if self._store.trouble else self._metadata_files())
        before, self._lacking = self._lacking, {}
        for claim in self._store.of_driver(self._driver).values():
            meant.pop(self._path(claim.uid), None)
            for device in claim.devices:
                meant.pop(metadata.host_path(claim, device.request, self._settings), None)
        claims = self._known_claims()
        by_uid = edits_of(claims, self._feed, self._settings)
        for claim in claims:
            edits = by_uid[claim.uid]
            meant |= edits.metadata  # First: a container cannot start while a mount lacks its file.
            meant[self._path(claim.uid)] = encoded(edits.spec)
            self._lacking[claim.uid] = edits.lacking
            _log_changes(claim, before.get(claim.uid, {}), edits.lacking)
        return meant

    def _known_claims(self) -> list[PreparedClaim]:
        """Those of whose devices discovery has told us."""
        return [
            claim
            for claim in self._store.of_driver(self._driver).values()
            if not any(self._feed.is_awaited(device.resource) for device in claim.devices)
        ]

    def _path(self, uid: str) -> Path:
        return self._directory / f"{self._prefix}{dns_name(uid, MAX_NAME)}.json"

    def _metadata_files(self, uid: str | None = None) -> list[Path]:
        prefix = metadata.prefix_of(self._driver, uid)
        names = (name for name in list_directory(self._registry) if name.startswith(prefix))
        return list(filter(metadata.is_metadata, (self._registry / name for name in names)))


def _read(path: Path) -> bytes | None:
    return read_metadata(path) if metadata.is_metadata(path) else read_file(path)


def _set(path: Path, content: bytes | None) -> None:
    (set_metadata if metadata.is_metadata(path) else set_file)(path, content)


def _log_changes(
    claim: PreparedClaim, before: dict[ClaimedDevice, str], after: dict[ClaimedDevice, str]
) -> None:
    for device in before.keys() ^ after.keys():
        log = logger.bind(claim=claim.title, resource=device.resource, id=device.id)
        if device in after:
            log.warning("no container can start with a claimed device", reason=after[device])
        else:
            log.info("a claimed device is back")
