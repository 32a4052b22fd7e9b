"""Prepare and unprepare, as the kubelet calls them."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from protos.dra_pb2 import Claim
from tests.rigs import cdi
from tests.rigs.claims import DRIVER, cdi_ids, result
from tests.rigs.dra_node import DRA
from tests.rigs.folders import remove_folder
from tests.rigs.service import resource
from tests.rigs.volumes import Volume
from tests.rigs.waiting import wait_until


def test_a_claim_is_prepared_once_however_often_it_is_asked_for(node, cows, service, sticks, api):
    claim = node.claim("mine", cows[0])
    answer = node.prepare(claim)
    path = sticks.folder / "cow0"
    assert node.container(answer) == {str(path): path.stat().st_rdev}
    assert [(d.pool_name, d.device_name) for d in answer.devices] == [("node-1", cows[0])]
    assert claim.uid in cdi_ids(answer)[0]
    assert node.prepare(claim) == answer
    with api.outage():
        assert node.prepare(claim) == answer
    assert len(cdi.specs(service.cdi_dir)) == 1
    service.wait_for_log(process=DRA, driverName=DRIVER, claim="default/mine")

    api.claims.clear()
    for each in (claim, claim, Claim(namespace="default", name="unknown", uid="../../etc")):
        node.unprepare(each)
    assert not os.listdir(service.cdi_dir)


def test_each_container_gets_its_own_requests_and_nothing_of_another_driver(node, cows, sticks):
    foreign = result("gpu-0", "left", driver="gpu.example.org")
    results = result(cows[0], "left"), result(cows[1], "right/any"), result(cows[2], "right/any")
    answer = node.prepare(node.claim("two", foreign, *results))
    paths = [str(sticks.folder / f"cow{number}") for number in range(3)]
    assert sorted(node.container(answer, "left")) == paths[:1]
    assert sorted(node.container(answer, "right")) == paths[1:]
    assert sorted(node.container(answer)) == paths


def test_every_claim_is_answered_and_an_error_is_one_sentence(node, cows, api, sticks):
    node.prepare(node.claim("first", cows[0]))
    sticks.unplug("cow2")
    node.wait_for_units(sticks.id_of("cow0"), sticks.id_of("cow1"))
    replaced = node.claim("replaced", cows[1])
    node.claim("replaced", cows[1])
    bad = {
        "default/first": node.claim("second", cows[1], cows[0]),
        "not allocated": node.claim("waiting"),
        "deleted": Claim(namespace="default", name="missing", uid="1"),
        "replaced": replaced,
        "nonsense": node.claim("stranger", "nonsense"),
        "cow2": node.claim("unplugged", cows[2]),
    }
    good = node.claim("good", cows[1])  # No failed claim has kept it.
    answers = node.driver.prepare(*bad.values(), good)
    assert node.container(answers.pop(good.uid))
    later = node.claim("later", cows[1])
    with api.outage():
        answers |= node.driver.prepare(later)
    for words, claim in (bad | {"API server": later}).items():
        error = answers[claim.uid].error
        assert words in error
        assert len(error) < 200
        assert not any(mark in error for mark in ("\n", ". ", "Error", "{"))
        assert not answers[claim.uid].devices
    assert len(cdi.specs(node.service.cdi_dir)) == 2


def test_one_of_racing_claims_gets_a_device_and_each_gets_a_share(node, sticks):
    cow, goat = sticks.plug("cow0"), sticks.plug("goat0")
    node.start(sticks.rule("cow"), sticks.rule("goat", shares=3))
    only = node.wait_for_units(cow, goat, goat, goat)[cow]
    rivals = [node.claim(f"rival{number}", only) for number in range(6)]
    with ThreadPoolExecutor(len(rivals)) as threads:
        answers = threads.map(lambda claim: node.driver.prepare(claim)[claim.uid], rivals)
    assert sum(not answer.error for answer in answers) == 1
    assert node.container(node.prepare(node.claim("monitor", result(only, adminAccess=True))))

    shares = [name for name, each in node.pool().items() if each["resource"] == resource("goat")]
    for share in shares:
        node.wait_for_container(node.prepare(node.claim(share, share)), sticks.folder / "goat0")


def test_a_kill_at_any_point_of_prepare_is_mended_by_the_retry(node, cows, api, service, sticks):
    claims = [node.claim(f"claim{number}", cow) for number, cow in enumerate(cows)]
    with ThreadPoolExecutor() as threads, api.hanging("resourceclaims") as held:
        call = threads.submit(node.prepare, claims[0])
        wait_until(lambda: held, "the claim to be asked for")
        node.kill_driver()
        assert call.exception()
    answers = [node.prepare(claims[0])]

    # What a kill leaves between the two writes, in either order.
    state = service.state_dir / "claims.json"
    before = state.read_bytes()
    node.prepare(claims[1])
    node.kill_driver(leaving=lambda: state.write_bytes(before))
    answers.append(node.prepare(claims[1]))
    node.prepare(claims[2])
    [file] = service.cdi_dir.glob(f"*{claims[2].uid}*")
    node.kill_driver(leaving=file.unlink)
    answers.append(node.prepare(claims[2]))

    for number, answer in enumerate(answers):
        node.wait_for_container(answer, sticks.folder / f"cow{number}")
    node.driver.unprepare(*claims)
    assert not os.listdir(service.cdi_dir)


def test_an_emptied_cdi_directory_is_filled_again(node, cows, api, service, sticks):
    answer = node.prepare(claim := node.claim("mine", cows[0]))
    remove_folder(service.cdi_dir)
    assert node.container(node.prepare(claim))

    # A container's restart brings no call, and after a reboot the API server may be late.
    shutil.rmtree(service.cdi_dir, ignore_errors=True)
    node.wait_for_container(answer, sticks.folder / "cow0")
    service.stop()
    remove_folder(service.cdi_dir)
    with api.outage():
        service.start()
        node.wait_for_container(answer, sticks.folder / "cow0")
        assert node.prepare(claim) == answer


def test_a_prepare_that_cannot_write_says_where_and_keeps_nothing(root, node, service, sticks):
    with contextlib.ExitStack() as stack:
        folders = service.state_dir, service.cdi_dir
        volumes = [stack.enter_context(contextlib.closing(Volume(each))) for each in folders]
        unit = sticks.plug("cow0")
        device = node.start(sticks.rule("cow")).wait_for_units(unit)[unit]
        stack.callback(service.stop)
        for volume, place in zip(volumes, (str(service.state_dir), "--cdi-dir"), strict=True):
            with volume.full():
                claim = node.claim("early", device)
                assert place in node.driver.prepare(claim)[claim.uid].error
        assert node.container(node.prepare(node.claim("later", device)))


def test_a_node_keeps_the_hosts_mode(node, cows, service, sticks):
    def modes():
        edits = cdi.entries(service.cdi_dir).values()
        return [each["fileMode"] for edit in edits for each in edit["deviceNodes"]]

    (sticks.folder / "cow0").chmod(0o660)
    node.prepare(node.claim("mine", cows[0]))
    assert modes() == [0o660]
    (sticks.folder / "cow0").chmod(0o600)
    wait_until(lambda: modes() == [0o600], "the new mode")


def test_opaque_config_is_refused_if_it_is_for_us(node, cows, api):
    def configured(name, device, driver):
        claim = node.claim(name, device)
        config = {"source": "FromClaim", "opaque": {"driver": driver, "parameters": {"baud": 9600}}}
        api.claims["default", name]["status"]["allocation"]["devices"]["config"] = [config]
        return claim

    ours = configured("ours", cows[0], DRIVER)
    assert "takes no opaque config" in node.driver.prepare(ours)[ours.uid].error
    assert node.container(node.prepare(configured("theirs", cows[0], "gpu.example.org")))
