"""The real process tree, started as an operator would start it."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from chassis.names import KEEPER, PLUGINS, process_name
from chassis.process.reports import read_report
from chassis.settings import RuntimeDirectory
from devherd.keeper.status import collect_status
from devherd.keeper.supervisord import NotRunning, Supervisord
from tests.rigs.waiting import wait_until

DOMAIN = "example.com"
BIN = Path(sys.executable).parent
DEVHERD = str(BIN / "devherd")
# The periodic scan would hide a missed event.
NO_PERIODIC_SCAN = {"reconcile_interval": "24h"}
# Tests that run in a pod must not find that pod's cluster.
_SETTING = re.compile(".*DEVHERD_|KUBERNETES_|KUBECONFIG")


def resource(name):
    return f"{DOMAIN}/{name}"


class Service:
    isolation = "resource"

    def __init__(self, folder, kubelet_root):
        folder.mkdir(exist_ok=True)
        self.config = folder / "config.yaml"
        self.output = folder / "stdout"
        self.state_dir = folder / "state"
        self.cdi_dir = folder / "cdi"
        self.device_info_dir = folder / "devinfo"
        self.container_logs = folder / "containers"
        self.runtime = RuntimeDirectory(folder / "run")
        self.process = None
        self.may_crash = False
        self.environment = {
            **{name: value for name, value in os.environ.items() if not _SETTING.match(name)},
            "DEVHERD_CONFIG": str(self.config),
            "DEVHERD_KUBELET_ROOT": str(kubelet_root),
            "DEVHERD_PLUGIN_DIRECTORY": str(kubelet_root / "device-plugins"),
            "DEVHERD_RUNTIME_DIR": str(self.runtime),
            "DEVHERD_STATE_DIR": str(self.state_dir),
            "DEVHERD_CDI_DIR": str(self.cdi_dir),
            "DEVHERD_DEVICE_INFO_DIR": str(self.device_info_dir),
            "DEVHERD_CONTAINER_LOGS": str(self.container_logs),
            "DEVHERD_LISTEN": "127.0.0.1:0",
        }
        if self.isolation != "resource":
            self.environment["DEVHERD_ISOLATION"] = self.isolation

    def configure(self, **config):
        if self.process is None:  # A change takes effect only at a start.
            self.isolation = config.get("isolation", self.isolation)
        draft = self.config.with_suffix(".draft")
        draft.write_text(json.dumps({"domain": DOMAIN, **NO_PERIODIC_SCAN, **config}, indent=1))
        draft.replace(self.config)
        return self

    def start(self, *arguments, wrapper=(), **popen):
        """`wrapper` is a command that ends by executing its arguments, such as unshare."""
        with self.output.open("ab") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **popen}
            command = [*wrapper, DEVHERD, "run", *arguments]
            self.process = subprocess.Popen(command, env=self.environment, **options)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def close(self):
        """Every test that runs the tree also checks that it logged only JSON and never crashed."""
        if self.process is None:
            return
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            print(self.output.read_text()[-20_000:])
        assert self.may_crash or not self.logs(message="crashed")

    def cli(self, *arguments, wrapper=(), **options):
        return subprocess.run(
            [*wrapper, DEVHERD, *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=120,
            **options,
        )

    def cli_json(self, *arguments, **options):
        done = self.cli(*arguments, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def status(self):
        """None while supervisord does not answer."""
        try:
            return collect_status(self.runtime)
        except NotRunning:
            return None

    def wait_for_status(self, condition, what):
        def holds():
            status = self.status()
            return status and condition(status) and status

        return wait_until(holds, lambda: f"{what}; the status is {self.status()}")

    def wait_until_ready(self):
        return self.wait_for_status(lambda status: status.ready, "readiness")

    def wait_for_warning(self, text, *, while_ready=False):
        """What has caused it may put a resource out of sync for a moment."""

        def has_it(status):
            is_shown = any(text in warning for warning in status.warnings)
            return is_shown and (status.ready or not while_ready)

        return self.wait_for_status(
            has_it, f"a warning with {text!r}{', while ready' * while_ready}"
        )

    def process_of(self, name):
        """supervisord's name for a resource's plugin, or for discovery or the keeper."""
        return PLUGINS if "/" in name and self.isolation == "shared" else process_name(name)

    def pid(self, name):
        program = Supervisord(self.runtime).programs().get(self.process_of(name))
        return program.pid or None if program else None  # To kill 0 is to kill ourselves.

    def pids(self):
        return {name: each.pid for name, each in Supervisord(self.runtime).programs().items()}

    def wait_for_new_pid(self, name, old):
        return wait_until(
            lambda: (pid := self.pid(name)) != old and pid, f"a new process for {name}"
        )

    def report(self, name):
        return read_report(self.runtime, process_name(name))

    def tasks(self, name):
        """Of its process. The shared one counts them a moment after its plugins have reported."""

        def written_at(path):
            with contextlib.suppress(FileNotFoundError):
                return path.stat().st_mtime_ns
            return 0

        def is_fresh():
            latest = max(map(written_at, self.runtime.path.glob("*_*.report")), default=0)
            return written_at(self.runtime.report(PLUGINS)) > latest

        if (process := self.process_of(name)) == PLUGINS:
            wait_until(is_fresh, "a count of the tasks")
        return read_report(self.runtime, process).get("tasks", 0)

    def logs(self, **fields):
        """The records so far that have these values."""
        *lines, _unfinished = self.output.read_bytes().split(b"\n")
        return [record for record in map(json.loads, lines) if fields.items() <= record.items()]

    def wait_for_log(self, **fields):
        return wait_until(lambda: self.logs(**fields), f"a log line with {fields}")[-1]

    def http(self, route, method="GET"):
        """The status code and the body."""

        def answer():
            port = self.report(KEEPER).get("content", {}).get("port")
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
            try:
                if port:
                    connection.request(method, route)
                    response = connection.getresponse()
                    return response.status, response.read().decode()
            except ConnectionError:  # The keeper is being replaced.
                return None
            finally:
                connection.close()

        return wait_until(answer, f"an answer to {route}")

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        families = text_string_to_metric_families(self.http("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )
