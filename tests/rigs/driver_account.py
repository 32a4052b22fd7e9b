"""The DRA driver's service account on the real cluster, and the calls that were made with it."""

import json
import os
from pathlib import Path

import yaml

MANIFEST = Path(__file__).parent / "cluster" / "config" / "driver-account.yaml"
USER = "system:serviceaccount:default:devherd"


class DriverAccount:
    def __init__(self, cluster, folder):
        cluster.kubectl("apply", "--validate=false", "--filename", MANIFEST)
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        config["users"][0]["user"] = {
            "token": cluster.kubectl("create", "token", "devherd").strip()
        }
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        self._audit_log = cluster.logs / "audit.log"
        self._start = self._audit_log.stat().st_size

    def calls(self, kind, *verbs):
        """The API server's own records, since this object was made."""
        return [
            call
            for call in self._calls()
            if call.get("objectRef", {}).get("resource") == kind and call["verb"] in verbs
        ]

    def slice_writes(self):
        return len(self.calls("resourceslices", "create", "update", "delete"))

    def refusals(self):
        """The calls that were forbidden, or whose object was invalid."""
        return [
            (call["verb"], call["requestURI"], call["responseStatus"])
            for call in self._calls()
            if call["responseStatus"]["code"] in (400, 403, 422)
        ]

    def _calls(self):
        *lines, _unfinished = self._audit_log.read_bytes()[self._start :].split(b"\n")
        return [call for call in map(json.loads, lines) if call["user"]["username"] == USER]
