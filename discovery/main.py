"""The discovery process: the loop that takes in changes and publishes the listings."""

import asyncio
import contextlib
import signal
import time
from dataclasses import replace

from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.publisher import Publisher
from chassis.errors import UsageError, UserError
from chassis.files import try_lock
from chassis.kubelet.labels import read_labels
from chassis.kubelet.runtime import RuntimeFollower
from chassis.names import DISCOVERY
from chassis.process.cgroup import memory_limit_mib
from chassis.process.memory import Budget
from chassis.process.threads import reserve_grpc_threads, reserve_threads
from chassis.process.wakeup import Wakeup, next_tick
from chassis.requests import Answer
from chassis.settings import Settings
from discovery.catalog.memory import Listings, Memory
from discovery.catalog.room import lightened
from discovery.config.reloading import ConfigInForce
from discovery.config.source import find_config
from discovery.hardware.tracker import Tracker
from discovery.holders.following import HolderFollower
from discovery.holders.history import read_history
from discovery.holders.staleness import Staleness
from discovery.holders.volumes import VolumeFollower
from discovery.output import notices
from discovery.output.answers import Answers
from discovery.output.bus import Announcer, catalog_message, differences
from discovery.output.device_info import DeviceInfoFiles
from discovery.output.features import FeatureFile
from discovery.output.holders import HolderNews
from discovery.output.link_lock import remove_abandoned_links
from discovery.output.report import Report
from discovery.output.requests import Handler, answer_requests
from discovery.output.store import Store
from discovery.output.volumes import VolumeNews
from discovery.pipeline import Pipeline
from discovery.rules.node_selectors import ThisNode
from discovery.rules.ruleset import RuleSet

_LOOK_AT_CONFIG_EVERY = 0.5
_EDIT_SETTLED_AFTER = 0.45  # It has to stand still between two looks.
# Devices that keep arriving must not put off a publication for ever.
_LONGEST_SCAN_WAIT = 6.0
# Lets a change reach the kubelet before we spend time on the log, the report and the state file.
_RECORD_AFTER = 0.02
_LOOK_AT_LIMIT_EVERY = 10.0
_WHOLE_TURN_EVERY = 1.0  # even without news
_THREADS = 4  # for three state files and the features, and for answers


class Discovery:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._wakeup = Wakeup()
        self._in_force = ConfigInForce(settings)
        self._store = Store(settings.state_dir)
        is_first_start = not self._store.memory.resources
        self._runtime = RuntimeFollower(settings, self._store.node_info, is_first_start)
        stored = self._store.records, self._store.volume_places
        self._tracker = Tracker(settings, *stored, self._runtime, self._wakeup)
        self._scanner = self._tracker.scanner
        self._kubelet = HolderFollower(settings, self._scanner.footprint_of, self._wakeup)
        self._publisher = Publisher(settings.runtime_dir.bus)
        self._announcer = Announcer(self._publisher)
        self._staleness = Staleness(settings, self._scanner)
        self._holder_news = HolderNews(settings, self._publisher)
        self._volume_news = VolumeNews(settings, self._scanner, self._publisher)
        self._features = FeatureFile(settings.features_file)
        self._device_info = DeviceInfoFiles(settings.device_info_dir)
        # The API server comes late after a reboot, so these stand in until it answers.
        self._labels = self._store.node_labels if settings.uses_cluster else None
        self._record_at: float | None = None
        self._cataloged: tuple[object, bool] = None, False  # the decision, and any claims
        self._reload_requests: list[asyncio.Future[Answer]] = []
        self._before_edits: Listings | None = None  # that no command has been shown

    async def run(self) -> None:
        settings, publisher = self._settings, self._publisher
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._request_reload)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})
        with contextlib.closing(self._tracker), contextlib.ExitStack() as at_exit:
            at_exit.callback(self._announcer.log_changes)
            at_exit.callback(self._volume_news.links.close)
            async with asyncio.TaskGroup() as tasks:
                start = tasks.create_task
                start(self._tracker.watcher.run())
                await self._adopt_config(None)
                self._announcer.note_contested_paths(
                    self._pipeline.rules.findings.review.contested_paths
                )
                with publisher.bound():
                    parts = self._in_force, self._tracker, self._kubelet, self._staleness
                    news = self._volume_news, publisher.journal
                    self._report = Report(settings, *parts, *news, self._pipeline)
                    start(publisher.answer_subscriptions())
                    start(publisher.send_heartbeats())
                    start(self._store.kept.keep())
                    start(self._staleness.file.kept.keep())
                    start(self._kubelet.follow(self._announcer))
                    start(self._features.keep())
                    start(self._in_force.last_good.keep())
                    self._in_force.keep_copies()
                    start(answer_requests(settings.runtime_dir, self._handlers()))
                    self._record()
                    await self._follow_hardware()

    async def _adopt_config(self, memory: Memory | None) -> None:
        """Publishes nothing until the scan is complete, or present devices would read as gone."""
        settings, config = self._settings, self._in_force.config
        offered = (memory or self._store.memory).offered()
        history = read_history(settings.plugin_directory, offered.keys())
        self._labels = read_labels(settings.runtime_dir) or self._labels
        node = ThisNode(self._labels, offered, history.known)
        if memory is None:
            self._volumes = VolumeFollower(settings, node.offered if settings.uses_cluster else {})
        rules = RuleSet.of(config, history, allow_host_use=settings.allows_host_use, node=node)
        notices.log_choices(rules)
        self._tracker.reconfigure(rules.needs, rules.followers, config.reconcile_interval)
        patience = time.monotonic() + _LONGEST_SCAN_WAIT
        while True:
            self._tracker.take_in_changes()
            waited_enough = self._scanner.inventory.complete or time.monotonic() > patience
            if waited_enough and not self._scanner.busy:
                break
            await self._pause()
        # Pods may hold this hardware under other IDs, and a disk's use may be a pod's own.
        await self._kubelet.ask()
        budget = Budget(memory_limit_mib(), settings.is_shared, rules.helpers(settings))
        memory = memory or lightened(self._store.memory, budget, self._kubelet.holders)
        self._pipeline = Pipeline(rules, memory, forget_after=config.forget_after, budget=budget)
        self._publish_changes()

    async def _follow_hardware(self) -> None:
        look_at_config = look_at_limit = whole_turn_at = 0.0
        woken = self._wakeup.count
        while True:
            if (now := time.monotonic()) >= look_at_config:
                look_at_config = next_tick(_LOOK_AT_CONFIG_EVERY, now + _EDIT_SETTLED_AFTER)
                if self._in_force.file_has_changed():
                    self._request_reload()
                await self._follow_labels()
            if now >= look_at_limit:
                look_at_limit = now + _LOOK_AT_LIMIT_EVERY
                self._pipeline.budget = replace(self._pipeline.budget, limit_mib=memory_limit_mib())
            if self._reload_requests:
                await self._serve_reload_requests()
            self._tracker.take_in_changes()
            deadlines = whole_turn_at, self._record_at, self._pipeline.decision.wake_at
            has_news = woken != (woken := self._wakeup.count) or self._has_changes(now)
            if has_news or any(each is not None and now >= each for each in deadlines):
                whole_turn_at = next_tick(_WHOLE_TURN_EVERY, now)
                self._publish_changes()
                if self._record_at is None or now >= self._record_at:
                    self._record()
            await self._pause(self._record_at, self._pipeline.decision.wake_at)

    def _has_changes(self, now: float) -> bool:
        self._volumes.hand_to(self._scanner, now)
        return self._scanner.has_changes

    async def _follow_labels(self) -> None:
        """Also without a nodeSelector, as the first may come while the API server is down."""
        rules, settings = self._pipeline.rules, self._settings
        if settings.uses_cluster and (labels := read_labels(settings.runtime_dir)):
            self._labels = labels
            if rules.set_aside_under(labels) != rules.set_aside:
                before = self._pipeline.decision
                await self._adopt_config(before.memory)
                logger.info("node labels changed", **self._changes_since(before.listings))

    def _changes_since(self, before: Listings) -> dict[str, str]:
        changes = differences(before, self._pipeline.decision.listings)
        return {key: ",".join(names) for key, names in changes.items()}

    def _publish_changes(self) -> None:
        scanner, rules, now = self._scanner, self._pipeline.rules, time.monotonic()
        self._volumes.hand_to(scanner, now)
        changed, listed = scanner.take_changes(), len(self._pipeline.decision.listings)
        self._volume_news.links.keep()
        decision = self._pipeline.turn(scanner.hardware, changed, self._kubelet.holders, now)
        self._device_info.show(decision, now)
        if self._announcer.announce(decision) and self._record_at is None:
            self._record_at = time.monotonic() + _RECORD_AFTER
        if len(decision.listings) > listed:  # Any other change of the catalog can wait.
            self._publish_catalog()
        scanner.keep_polling(rules.findings.polled)
        self._kubelet.hurry(decision.awaits_holders)

    def _publish_catalog(self) -> None:
        rules, decision = self._pipeline.rules, self._pipeline.decision
        has_claims = self._kubelet.view.has_claims
        if decision is not self._cataloged[0] or has_claims != self._cataloged[1]:
            self._cataloged = decision, has_claims
            catalog = catalog_message(rules, decision, self._settings, has_claims=has_claims)
            self._publisher.publish(CATALOG_TOPIC, catalog.SerializeToString(deterministic=True))

    def _record(self) -> None:
        """All that the kubelet does not wait for."""
        self._record_at, announcer = None, self._announcer
        self._publish_catalog()
        announcer.log_changes()
        announcer.note_contested_paths(self._pipeline.rules.findings.review.contested_paths)
        decision = self._pipeline.decision
        self._store.save_soon(decision.memory, self._runtime.info, self._labels)
        self._features.show(decision)
        self._staleness.look(decision, self._kubelet.view, time.monotonic())
        self._volume_news.publish(self._pipeline)
        affected = self._staleness.affected
        self._holder_news.publish(affected, decision.listings, self._volume_news.holders)
        of_files = self._store.notices | self._features.notices | self._device_info.notices
        self._report.update(self._pipeline, of_files, announcer.publications)
        decision.memory.prepare_draft()

    async def _pause(self, *deadlines: float | None) -> None:
        if self._scanner.busy:
            await asyncio.sleep(0)
            return
        until = min((self._tracker.next_deadline, *filter(None, deadlines)))
        await self._wakeup.wait(until - time.monotonic())

    def _request_reload(self) -> asyncio.Future[Answer]:
        self._reload_requests.append(asyncio.get_running_loop().create_future())
        self._wakeup.notify()
        return self._reload_requests[-1]

    async def _serve_reload_requests(self) -> None:
        requests, self._reload_requests = self._reload_requests, []
        try:
            answer = await self._reload()
        except UsageError as error:
            logger.warning("cannot reload", reason=error)
            answer = {"errors": error.lines}
        self._record()
        for request in requests:
            if not request.done():
                request.set_result(answer)

    async def _reload(self) -> Answer:
        former, before = self._in_force.config, self._pipeline.decision
        if (config := self._in_force.reload()) is None:
            return {"errors": self._in_force.errors}
        if config != former:
            self._before_edits = (
                before.listings if self._before_edits is None else self._before_edits
            )
            await self._adopt_config(before.memory)
        changes = differences(before.listings, self._pipeline.decision.listings)
        logger.info("config reloaded", **self._changes_since(before.listings))
        self._in_force.keep_copies()
        return {"errors": [], **changes, "needs_restart": self._in_force.awaiting_restart}

    def _handlers(self) -> dict[str, Handler]:
        parts = self._tracker, self._kubelet, self._announcer, self._store
        answers = Answers(lambda: self._pipeline, *parts, self._staleness, self._holder_news)
        return {
            "believed": answers.believed,
            "devices": answers.devices,
            "explain": answers.explain,
            "reload": self._answer_reload,
        }

    async def _answer_reload(self) -> Answer:
        # The watch is often quicker than the operator, who wants to know what their edit did.
        answer = await self._request_reload()
        if not answer["errors"] and (before := self._before_edits) is not None:
            self._before_edits = None
            return {**answer, **differences(before, self._pipeline.decision.listings)}
        return answer


async def serve(settings: Settings) -> None:
    if try_lock(settings.runtime_dir.lock(DISCOVERY)) is None:
        raise UserError(f"another discovery process is using {settings.runtime_dir}")
    remove_abandoned_links()
    reserve_threads(_THREADS)
    reserve_grpc_threads()
    await Discovery(replace(settings, config=find_config(settings))).run()
