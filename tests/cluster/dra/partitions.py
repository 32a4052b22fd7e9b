"""The partitions that these tests offer, and what a container sees of them."""

import os
from pathlib import Path

CDI_DIR = Path("/var/run/cdi")
# A loop disk has no serial of its own.
SERIAL_RULE = 'ENV{ID_PART_ENTRY_NAME}=="dra_*", ENV{ID_SERIAL_SHORT}="SN-$env{ID_PART_ENTRY_NAME}"'
RULE = {
    "name": "disk",
    "api": "dra",
    "match": {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "dra_.*"}},
    "containerPath": "/dev/claimed/{label}",
}


def offer(service, claims, *partitions, **options):
    """Start devherd, and return once claims for these partitions can be met."""
    service.configure(resources=[RULE | options]).start()
    claims.create_classes(service)
    service.wait_until_ready()
    claims.wait_for_offer(*partitions)


def check_inside(cluster, pod, partition, container="main"):
    """The container has this partition and no other, and its variable names it."""
    path = f"/dev/claimed/{partition.label}"
    listing = "echo $EXAMPLE_COM_DISK_PATHS; find /dev -type b"
    assert cluster.exec(pod, listing, container).split() == [path, path]
    check_reaches(cluster, pod, partition, path, container)


def check_reaches(cluster, pod, partition, path, container="main"):
    """The container reads and writes this partition through `path`."""
    to_pod, from_pod = os.urandom(8).hex(), os.urandom(8).hex()
    partition.write(to_pod.encode())
    shell_code = f"""set -e
        dd if={path} bs=512 count=1 iflag=direct | head -c 16
        printf {from_pod} | dd of={path} conv=fsync"""
    assert cluster.exec(pod, shell_code, container) == to_pod
    assert partition.read(16) == from_pod.encode()


def cdi_text():
    """All that the container runtime is told."""
    return "".join(path.read_text() for path in CDI_DIR.glob("*.json"))
