"""Xids and lost GPUs, through restarts, until the operator clears them."""

import json
import os
import signal

from discovery.kinds.nvidia.nvml.faults import FILE_NAME, FaultFile
from tests.rigs.gpus import GPU
from tests.rigs.waiting import wait_until


def wait_for_reason(service, unit, text):
    def has_it(status):
        units = (each for resource in status.resources for each in resource.units)
        return any(each["name"] == unit and text in each["problem"] for each in units)

    service.wait_for_status(has_it, f"{unit} to be unhealthy with {text!r}")


def test_a_fault_marks_every_share_and_lasts_until_it_is_cleared(
    service, kubelet, driver, configure
):
    sick, well = driver.add(), driver.add()
    sick_ids, well_ids = ([f"{uuid}::{i}" for i in range(2)] for uuid in (sick, well))
    configure(shares=2).start()
    kubelet.wait_for_list(GPU, sick_ids + well_ids)
    for harmless in (13, 31, 43, 45, 68, 109):
        driver.xid(1, harmless)
    driver.xid(0, 48)
    connection = kubelet.wait_for_list(GPU, well_ids, sick_ids)
    wait_for_reason(service, sick, "Xid 48")

    kubelet.restart()
    connection = kubelet.wait_for_new_connection(connection)
    service.stop()
    service.start()
    connection = kubelet.wait_for_new_connection(connection)
    assert {d.ID for d in connection.lists[0].devices if d.health == "Healthy"} == set(well_ids)

    assert service.cli("clear-fault", "0").stdout == f"cleared nvidia0 ({sick}): Xid 48\n"
    kubelet.wait_for_list(GPU, sick_ids + well_ids)
    driver.xid(0, 48)
    kubelet.wait_for_list(GPU, well_ids, sick_ids)


def test_a_gpu_off_the_bus_stays_unhealthy_and_the_rest_are_still_heard(
    service, kubelet, driver, configure
):
    lost, other = driver.add(), driver.add()
    configure().start()
    kubelet.wait_for_list(GPU, [lost, other])
    driver.set_gpu(0, error="GPU_IS_LOST")
    kubelet.wait_for_list(GPU, [other], [lost])
    wait_for_reason(service, lost, "fallen off the bus")
    driver.xid(1, 62)
    kubelet.wait_for_list(GPU, unhealthy=[lost, other])
    service.stop()
    driver.set_gpu(0, error=None)
    units = service.cli_json("check")["resources"][0]["units"]
    reasons = [unit["reason"].partition(";")[0] for unit in units]
    assert reasons == ["the GPU has fallen off the bus", "Xid 62"]


def test_a_fault_that_cannot_be_saved_outlasts_the_helper(service, kubelet, driver, configure):
    uuids = [driver.add(), driver.add()]
    (blocker := service.state_dir / FILE_NAME).mkdir(parents=True)
    configure().start()
    kubelet.wait_for_list(GPU, uuids)
    driver.xid(None, 119)  # It could be either's.
    kubelet.wait_for_list(GPU, unhealthy=uuids)
    service.wait_for_warning("faults will not outlast a restart")
    os.kill(old := service.pid("nvml"), signal.SIGKILL)
    service.wait_for_new_pid("nvml", old)
    blocker.rmdir()
    wait_until(blocker.is_file, "the faults to be saved")
    assert [gpu["xids"] for gpu in json.loads(blocker.read_text())["gpus"]] == [[119], [119]]


def test_a_fault_counts_while_its_file_cannot_be_written(service, kubelet, driver, configure):
    sick = driver.add()
    configure().start()
    kubelet.wait_for_list(GPU, [sick])
    file = FaultFile(service.state_dir)
    with file.editing():  # It has the lock.
        driver.xid(0, 48)
        kubelet.wait_for_list(GPU, unhealthy=[sick])
        service.wait_for_warning(f"slow or blocked: {file.path}")
    wait_until(lambda: sick in file.read(), "the fault to be saved")
    assert not service.logs(message="process exited")


def test_an_xid_that_names_one_mig_device_marks_only_that(service, kubelet, driver, configure):
    driver.add()
    first, second, third = driver.split(0, "1g.5gb", "1g.5gb", "1g.5gb")
    configure(mig="single").start()
    connection = kubelet.wait_for_list(GPU, [first, second, third])
    driver.xid(0, 94, gi=2, ci=0)
    driver.xid(0, 94, gi=3)
    kubelet.wait_for_list(GPU, [first], [second, third])
    wait_for_reason(service, second, "Xid 94; reboot, or mend it and run `devherd clear-fault MIG-")
    service.stop()
    service.start()
    kubelet.wait_for_new_connection(connection)
    kubelet.wait_for_list(GPU, [first], [second, third])
    assert service.cli("clear-fault", second).stdout.endswith(": Xid 94\n")
    kubelet.wait_for_list(GPU, [first, second], [third])
    driver.xid(0, 94, gi=9, ci=0)  # We know of no such instance, so it could be any.
    kubelet.wait_for_list(GPU, unhealthy=[first, second, third])
    assert "nvidia0 as a whole has Xid 94" in service.cli("clear-fault", first).stdout
    assert FaultFile(service.state_dir).read().popitem()[1].xids == (94,)


def test_one_mig_devices_fault_counts_for_all_if_a_reset_is_due_or_it_is_destroyed(
    service, kubelet, driver, configure
):
    parts = []
    for index in range(2):
        driver.add()
        parts.append(driver.split(index, "3g.20gb", "3g.20gb"))
    configure(mig="single").start()
    kubelet.wait_for_list(GPU, [*parts[0], *parts[1]])
    driver.set_gpu(0, recovery_action=1)
    driver.set_gpu(1, ecc_errors=((0, 0), (1, 1)))
    for index in range(2):
        driver.xid(index, 94, gi=2)
    kubelet.wait_for_list(GPU, parts[1][:1], [*parts[0], parts[1][1]])
    successors = driver.split(1, "3g.20gb")
    kubelet.wait_for_list(GPU, unhealthy=[*parts[0], *parts[1], *successors])


def test_errors_that_are_counted_after_their_xid_are_no_second_fault(
    service, kubelet, driver, configure
):
    gpu = driver.add()
    parts = driver.split(0, "3g.20gb", "3g.20gb")
    other = driver.add()
    parts += driver.split(1, "3g.20gb")
    configure(mig="single").start()
    kubelet.wait_for_list(GPU, parts)
    driver.set_gpu(0, ecc_errors=((0, 0), (1, 1)))
    driver.xid(0, 94, gi=2)

    def knows(count):
        stored = FaultFile(service.state_dir).read().get(gpu)
        return stored and f"{count} uncorrected" in str(stored.known_signs)

    wait_until(lambda: knows(1), "the first count")
    driver.set_gpu(0, ecc_errors=((0, 0), (2, 2)))
    wait_until(lambda: knows(2), "the late count", 10)
    driver.set_gpu(1, recovery_action=1)  # Only a new helper finds this one.
    os.kill(service.pid("nvml"), signal.SIGKILL)
    wait_until(lambda: other in FaultFile(service.state_dir).read(), "a new helper to look")
    assert not FaultFile(service.state_dir).read()[gpu].signs


def test_a_fault_that_nobody_heard_is_found_once(service, kubelet, driver, configure):
    def restart_helper():
        os.kill(old := service.pid("nvml"), signal.SIGKILL)
        service.wait_for_new_pid("nvml", old)

    signs = {
        "the driver asks for a reset": {"recovery_action": 1},
        "a row of its memory could not be remapped": {"remapped_rows": (0, 9, 0, 1)},
        "2 uncorrected memory errors": {"ecc_errors": ((0, 0), (2, 2))},
    }
    sick = [driver.add(**state) for state in signs.values()]
    harmless = {"remapped_rows": (3, 1, 1, 0), "ecc_errors": ((7, 7), (0, 5))}
    well = [driver.add(**harmless, recovery_action=None), driver.add()]
    configure().start()
    assert len(kubelet.wait_for_list(GPU, well, sick).lists) == 1
    for uuid, sign in zip(sick, signs, strict=True):
        wait_for_reason(service, uuid, sign)

    driver.set_gpu(3, ecc_errors=((0, 0), (1, 6)))
    driver.xid(3, 48)
    wait_until(
        lambda: (f := FaultFile(service.state_dir).read().get(well[0])) and f.known_signs, "it"
    )
    service.cli("clear-fault")
    kubelet.wait_for_list(GPU, sick + well)
    driver.set_gpu(4, recovery_action=2)
    restart_helper()
    kubelet.wait_for_list(GPU, [*sick, well[0]], well[1:])
