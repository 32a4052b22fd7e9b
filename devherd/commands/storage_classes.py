"""`devherd storage-classes`: a StorageClass for each of a config's entries with `api: volume`.

It looks at no device, so it gives the same anywhere.
"""

import argparse
from typing import Any

import yaml

from chassis.errors import UserError
from chassis.names import Api, class_name
from chassis.settings import Settings
from discovery.config.setup import read_setup
from discovery.rules.ruleset import RuleSet


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    families = RuleSet.of(read_setup(vars(arguments)).loaded.config).families(Api.VOLUME)
    if not families:
        raise UserError("the config offers no volumes; add 'api: volume' to an entry for disks")
    print(yaml.safe_dump_all(map(_storage_class, families), sort_keys=False), end="")
    return 0


def _storage_class(family: str) -> dict[str, Any]:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": class_name(family)},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
        "reclaimPolicy": "Retain",
    }
