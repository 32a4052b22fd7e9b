"""Two partitions that are offered as volumes. No fault but an unplug may change either volume."""

from tests.rigs.waiting import wait_until

RULE = {
    "name": "data",
    "api": "volume",
    "match": {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "data_.*"}},
}
CLAIM = "data-0"


class VolumeSide:
    def __init__(self, disk, api):
        self.bound, self.free = (disk.create(f"data_{each}") for each in ("bound", "free"))
        self.bound.plug()
        self.free.plug()
        self.volumes = api.core.volumes

    def bind(self):
        self.volumes.bind(self.volumes.wait_for(2)[self.bound.label], CLAIM)
        self._versions = self._present()

    def replug_free(self):
        self.free.plug()
        self.volumes.wait_for(2)
        self._versions[self.free.label] = self._present()[self.free.label]

    def prove(self):
        assert self._present() == self._versions, "a volume has changed"

    def wait_for_missing(self, service, count):
        wait_until(lambda: service.metric("devherd_volumes_missing") == count, f"{count} missing")

    def _present(self):
        found = (each["metadata"] for each in list(self.volumes.objects.values()))
        return {each["labels"]["devherd/label"]: each["resourceVersion"] for each in found}
