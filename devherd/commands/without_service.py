"""What discovery would answer, for when it is not running or the command names a config."""

import asyncio
import sys
from pathlib import Path

from chassis.errors import UsageError
from chassis.requests import Answer
from chassis.settings import Given, Settings
from devherd.commands.asking import names_config
from discovery.config.problems import ConfigError
from discovery.config.setup import read_setup
from discovery.hardware.udev import open_context
from discovery.hardware.view import Needs
from discovery.holders.claims import with_claims
from discovery.holders.kubelet import POD_RESOURCES, ask_kubelet
from discovery.output import explaining
from discovery.output.device_lists import answer_devices
from discovery.output.moment import Moment
from discovery.output.node_view import EVERYTHING, NodeView, read_all_devices
from discovery.output.preview import preview
from discovery.output.store import Store


def explain(settings: Settings, flags: Given, name: str) -> Answer:
    return explaining.explain(name, _moment(flags))


def devices(settings: Settings, flags: Given, name: str | None, subsystem: str | None) -> Answer:
    try:
        view: NodeView = _moment(flags)
    except UsageError as error:
        if names_config(flags):
            raise
        if isinstance(error, ConfigError):
            print(f"devherd: resources are not shown: {error.lines[0]}", file=sys.stderr)
        view = NodeView(
            read_all_devices(open_context(), Needs(), Store(settings.state_dir).records), {}
        )
    view.domain = settings.domain or view.domain
    return answer_devices(view, name, subsystem)


def believed(pod_resources_socket: str, plugin_directory: str) -> Answer:
    view = asyncio.run(ask_kubelet(Path(pod_resources_socket), Path(plugin_directory)))
    return {"healthy": view.healthy if view.source == POD_RESOURCES else None}


def _moment(flags: Given) -> Moment:
    setup = read_setup(flags)
    settings = setup.settings
    config = setup.loaded.config
    pipeline, hardware, has_udevd, volumes = preview(config, settings, also=EVERYTHING)
    kubelet = asyncio.run(ask_kubelet(settings.pod_resources_socket, settings.plugin_directory))
    kubelet = with_claims(kubelet, settings.state_dir)
    is_known = kubelet.healthy is not None or (kubelet.holders and kubelet.holders.claims)
    holders = kubelet.holders if is_known else None
    return Moment(
        pipeline, hardware.devices, holders, since={}, has_udevd=has_udevd, volumes=volumes
    )
