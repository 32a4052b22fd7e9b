"""The disks of volumes come and go."""

from tests.soak.faults import fault


@fault("an unbound volume's disk is unplugged", goal=1, weight=5, alone=True)
def unbound(world):
    side = world.volume_side
    yield
    side.free.unplug()
    yield lambda: len(side.volumes.objects) == 1
    side.replug_free()


@fault("a bound volume's disk is unplugged", goal=None, weight=3, alone=True)
def bound(world):
    side = world.volume_side
    yield
    side.bound.unplug()
    yield lambda: any(each["problem"] for each in world.service.status().volumes)
    side.bound.plug()
    side.wait_for_missing(world.service, 0)
