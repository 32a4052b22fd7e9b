"""The programs that can be timed."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.bench.figures import OTHER_BASELINE
from tests.bench.node import KUBELET_ROOT
from tests.rigs.service import DEVHERD

RUNTIME = Path("/run/devherd")


@dataclass(frozen=True)
class Subject:
    name: str
    command: str  # with {config}, {generic_config}, {plugin_directory}, {resources} and {state}
    sees_devices: bool = True
    respawns: bool = False

    @contextlib.contextmanager
    def running(self, node, *, wrapper=(), **config):
        """Yields its process. Its log goes to a file, which is shown if a measurement fails."""
        state = node.folder / "state"  # On a disk, as it would be.
        shutil.rmtree(state, ignore_errors=True)
        values = {
            **node.write_configs(**config),
            "plugin_directory": KUBELET_ROOT / "device-plugins",
            "resources": len(node.partitions),
            "state": state,
        }
        words = shlex.split(self.command)
        for key, value in values.items():
            words = [word.replace(f"{{{key}}}", str(value)) for word in words]
        environment = {name: value for name, value in os.environ.items() if "DEVHERD_" not in name}
        log = node.folder / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*wrapper, *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        try:
            yield process
        except Exception:
            print(log.read_text(errors="replace")[-4000:], file=sys.stderr)
            raise
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def devherd(isolation):
    options = (
        f"--config {{config}} --state-dir {{state}} --listen 127.0.0.1:0 --isolation {isolation}"
    )
    name = "devherd" if isolation == "resource" else "devherd, shared"
    return Subject(name, f"{shlex.quote(DEVHERD)} run {options}", respawns=True)


BARE = Subject(
    OTHER_BASELINE,
    f"{shlex.quote(sys.executable)} -m tests.bench.bare_plugin {{plugin_directory}} {{resources}}",
    sees_devices=False,
)
