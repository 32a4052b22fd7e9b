"""`kubectl devherd explain NAME`. Exits 0 if a pod could get it on some node."""

import argparse

from devherd.fleet.kubectl import Kubectl
from devherd.fleet.relaying import relay


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    return relay(kubectl, arguments, "explain", arguments.name)
