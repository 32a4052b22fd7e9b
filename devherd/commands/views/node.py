"""What `explain` and `devices` look at: the running service, unless a config is named."""

import asyncio

from chassis.files import connect_error
from chassis.settings import Given, Settings
from discovery.config.setup import read_setup
from discovery.holders.claims import with_claims
from discovery.holders.kubelet import ask_kubelet
from discovery.output.explaining import Moment
from discovery.output.node_view import EVERYTHING
from discovery.output.preview import preview


def names_config(flags: Given) -> bool:
    return any(flags.get(option) for option in ("config", "device", "domain", "allow_host_use"))


def asks_service(flags: Given, settings: Settings) -> bool:
    return not names_config(flags) and connect_error(settings.runtime_dir.requests) is None


def moment_without_service(flags: Given) -> Moment:
    setup = read_setup(flags)
    settings = setup.settings
    pipeline, hardware, has_udevd = preview(setup.loaded.config, settings, also=EVERYTHING)
    kubelet = asyncio.run(ask_kubelet(settings.pod_resources_socket, settings.plugin_directory))
    kubelet = with_claims(kubelet, settings.state_dir)
    is_known = kubelet.healthy is not None or (kubelet.holders and kubelet.holders.claims)
    holders = kubelet.holders if is_known else None
    return Moment(pipeline, hardware.devices, holders, since={}, has_udevd=has_udevd)
