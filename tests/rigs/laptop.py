"""The operator's side: the cluster rig's real kubectl, with the plugin on its PATH."""

import json
import os
import subprocess
import sys
from pathlib import Path

_COMMON = Path(__file__).parent / "cluster" / "common.sh"


def rig_kubectl():
    """None until `make rigs` has installed it."""
    command = ["bash", "-c", 'source "$0"; echo "$KUBERNETES/bin/kubectl"', _COMMON]
    path = Path(subprocess.check_output(command, text=True).strip())
    return path if path.exists() else None


class Laptop:
    """It knows only the given servers, each as a context. The first is the current one."""

    def __init__(self, folder, kubectl, **servers):
        self.kubeconfig = folder / "kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": next(iter(servers)),
            "clusters": [{"name": n, "cluster": {"server": s.url}} for n, s in servers.items()],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.command = [str(kubectl), "devherd"]
        self.environment = {
            "PATH": os.pathsep.join([str(kubectl.parent), str(Path(sys.executable).parent)]),
            "HOME": str(folder),
            "KUBECONFIG": str(self.kubeconfig),
            "LANG": "C.UTF-8",
        }

    def run(self, *words, command=None):
        return subprocess.run(
            [*(command or self.command), *words],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=280,
        )
