"""Keeping supervisord's programs equal to the catalog, without touching the others."""

import configparser
from pathlib import Path

from loguru import logger

from chassis.files import write_atomically
from chassis.names import DISCOVERY, DRA, KEEPER, PLUGINS, process_name
from chassis.process.admission import Admission
from chassis.process.cgroup import memory_limit_mib
from chassis.process.memory import DRA_DRIVER, Budget, Helper
from chassis.settings import Settings
from devherd.keeper.supervisord import SUPERVISOR_CONF, Supervisord
from discovery.kinds import table
from protos.bus_pb2 import Catalog

# It finishes the kubelet's calls first. A pod has 30 s to stop by default.
_DRIVER_STOP_WAIT = "20"


class Programs:
    def __init__(self, settings: Settings) -> None:
        self.admission = Admission(shared=False)
        self.refused_helpers: dict[Helper, str] = {}  # with the reason
        self._is_shared = settings.is_shared
        self._runtime = settings.runtime_dir
        self._supervisord = Supervisord(self._runtime)
        tree = configparser.ConfigParser(interpolation=None)
        tree.read(SUPERVISOR_CONF)
        self._model = dict(tree[f"program:{KEEPER}"])

    def reconcile(self, catalog: Catalog) -> bool:
        """One step toward a program for each resource and helper. True once all is done.

        A program without its file is on its way out, so a keeper that takes over midway carries on.
        """
        helpers = self._affordable([table.helpers()[role] for role in catalog.helpers], catalog)
        wanted = {each.role: "" for each in helpers} | self._wanted(catalog, helpers)
        self._runtime.programs.mkdir(exist_ok=True)
        for file in self._runtime.programs.glob("*.conf"):
            if file.stem not in wanted:
                file.unlink()
        loaded = {
            name
            for name, program in self._supervisord.programs().items()
            if name not in (DISCOVERY, KEEPER) and program.log == self._runtime.log(name)
        }
        leaving = [name for name in loaded if not self._file(name).exists()]
        for name in leaving:
            self._remove(name)
        if missing := {name: resource for name, resource in wanted.items() if name not in loaded}:
            self._add(missing)
        return not leaving

    def _affordable(self, helpers: list[Helper], catalog: Catalog) -> list[Helper]:
        """A reload can ask for a helper that would get the whole tree killed for memory."""
        self.refused_helpers = {}
        running = [each for each in helpers if self._file(each.role).exists()]
        needed = [each for each in helpers if not each.is_optional]
        if running == helpers == needed:
            return helpers
        budget = Budget(
            memory_limit_mib(), self._is_shared, helpers, sum(catalog.units_mib.values())
        )
        # A kind's resource comes once its helper runs.
        resources = len(catalog.resources) + len({*needed} - {DRA_DRIVER})
        if budget.fits_optional_helpers(resources):
            return helpers
        kept = needed if budget.fits(resources) else [each for each in needed if each in running]
        self.refused_helpers = dict.fromkeys({*helpers} - {*kept}, budget.shortfall(resources))
        return kept

    def _wanted(self, catalog: Catalog, helpers: list[Helper]) -> dict[str, str]:
        """Each program's resource, or nothing for the one that serves them all."""
        if self._is_shared:
            return {PLUGINS: ""}
        running = {each for each in catalog.resources if self._file(process_name(each)).exists()}
        admitted = self.admission.admit(catalog, running, helpers)
        return {process_name(each): each for each in admitted}

    def _file(self, name: str) -> Path:
        return self._runtime.programs / f"{name}.conf"

    def _add(self, resources: dict[str, str]) -> None:
        for name, resource in resources.items():
            role = f"plugin {resource}" if resource else name
            # A valid resource name has nothing in it that supervisord would expand, split or cut.
            options = {**self._model, "command": f"devherd process {role}"}
            if name == DRA:
                options["stopwaitsecs"] = _DRIVER_STOP_WAIT
            lines = [f"[program:{name}]", *(f"{key}={value}" for key, value in options.items()), ""]
            write_atomically(self._file(name), "\n".join(lines).encode())
        self._supervisord.call("reloadConfig")  # It parses every file, so once for the whole batch.
        results = self._supervisord.call_for_each(
            "addProcessGroup", list(resources), ignoring=("ALREADY_ADDED",)
        )
        for (name, resource), added in zip(resources.items(), results, strict=True):
            if added and resource:
                logger.info("plugin added", resource=resource, program=name)

    def _remove(self, name: str) -> None:
        gone = ("BAD_NAME", "NOT_RUNNING")
        self._supervisord.call("stopProcess", name, False, ignoring=gone)
        if self._supervisord.call("removeProcessGroup", name, ignoring=("STILL_RUNNING",)):
            self._runtime.remove_files_of(name)
            if name in table.helpers():
                logger.info(
                    "helper removed", program=name, reason="it is not needed, or does not fit"
                )
            else:
                reason = "its resource is no longer offered"
                logger.info("plugin removed", program=name, reason=reason)
