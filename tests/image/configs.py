"""What these tests have devherd offer."""

from pathlib import Path

from tests.rigs.service import DOMAIN

NEXT_TAG = "next"
NEXT_IMAGE = f"localhost/devherd:{NEXT_TAG}"
STATE_ROOT = Path("/var/lib/devherd")
ZERO = {"name": "zero", "match": {"path": "/dev/zero"}, "shares": 4}


def partitions(name, **options):
    """A resource of the partitions whose label starts with `name` and an underscore."""
    match = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": f"{name}_.*"}}
    return {"name": name, "match": match, "containerPath": "/dev/given/{label}", **options}


def config(*resources):
    """The pod cannot see that this containerd 1.7 has CDI on, so DRA entries vouch for it."""
    vouched = [each | {"cdi": True} if each.get("api") == "dra" else each for each in resources]
    return {"domain": DOMAIN, "resources": vouched}


PLUGINS = config(ZERO, partitions("disk"), partitions("spare"))
ALL_DRA = config(partitions("disk", api="dra"))
