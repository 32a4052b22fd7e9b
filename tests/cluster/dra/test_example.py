"""The DRA example, as it is written but for its image."""

import jsonschema
import yaml

from tests.cluster.dra.partitions import check_reaches
from tests.discovery.kinds.native.test_examples import DRA_EXAMPLE, SCHEMA
from tests.rigs.kubernetes import IMAGE


def test_dra_example_gives_its_pod_the_fast_partition(cluster, claims, service, disk):
    slow, fast = disk.plug("scratch_slow"), disk.plug("scratch_fast1")
    config = DRA_EXAMPLE / "config.yaml"
    jsonschema.validate(yaml.safe_load(config.read_text()), SCHEMA)
    service.start("--config", config)
    claims.create_classes(service, "--config", config)
    service.wait_until_ready()
    claims.wait_for_offer(slow, fast)

    manifests = (DRA_EXAMPLE / "pod.yaml").read_text().replace("busybox", IMAGE)
    cluster.kubectl("create", "--filename=-", stdin=manifests)
    cluster.wait_running("dra")
    check_reaches(cluster, "dra", fast, "$EXAMPLE_COM_SCRATCH_PATHS")
    assert service.status().warnings == []
