"""Configs as the users of the other tools write them."""

import pytest

from tests.discovery.config.test_loading import errors, load

USB = (
    "devices:\n- name: sdr\n  groups:\n  - usb:\n    - {{vendor: {0}, product: {0}, serial: {0}}}\n"
)
UDEV_MANAGER = "domain: ydb.tech\npartitions:\n- matcher: 'ssd_(.*)'\n"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("0403", "0403"),
        ("2838", "2838"),
        ("1e03", "1e03"),
        ("0x2838", "2838"),
        ("0b01", "0b01"),
        ("0781", "0781"),
        ("0BDA", "0bda"),
        ("0000", "0000"),
    ],
)
def test_usb_ids_and_serials_are_read_as_written(written, read):
    (spec,) = load(USB.format(written)).config.devices[0].groups[0].usb
    assert (spec.vendor, spec.product, spec.serial) == (read, read, written)


def test_a_serial_keeps_its_zeros():
    text = USB.format("0403").replace("serial: 0403", "serial: 00000001")
    assert load(text).config.devices[0].groups[0].usb[0].serial == "00000001"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (UDEV_MANAGER + "health_check_prot: 1", "did you mean 'health_check_port'?"),
        (UDEV_MANAGER + "  domian: a.b", "in partitions[0]; did you mean 'domain'?"),
        (UDEV_MANAGER + "hostdevs: []", "unknown key 'hostdevs'"),
        (USB.format(1) + "  count: 2", "unknown key 'count' in devices[0]"),
        (USB.format(1).replace("serial", "serail"), "did you mean 'serial'?"),
    ],
)
def test_an_unknown_key_is_a_warning_with_a_suggestion(text, said):
    (warning,) = load(text).warnings
    assert said in str(warning)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (USB.format("10296"), "write up to four hex digits"),
        (USB.format(1) + "    paths: [{path: /dev/a}]", "'paths' or 'usb', not both"),
        ("devices: [{name: aa, groups: [{paths: [{path: '/dev/[a'}]}]}]", "not closed"),
        ("devices: [{name: aa, groups: [{paths: [{path: /a, type: Bind}]}]}]", "'device', 'mount'"),
        ("devices: [{name: aa}, {name: aa}]", "rename one"),
        ("domain: a.b\nnetworkBandwidth: [{matcher: eth}]", "the key 'mbpsPerShare' is missing"),
        ("domain: a.b\nnetworkBandwidth: [{matcher: eth, mbpsPerShare: 0}]", "write 1 or more"),
        ("domain: a.b\nnetworkRdma: [{matcher: ib, deviceType: sf}]", "write 'pf', 'vf'"),
        ("domain: a.b\nbatchPartitions: [{name: a, matcher: a, count: -1}]", "write 0 or more"),
        (f"domain: a.b\nnumaAffinity: [{{name: {'a' * 60}}}]", "at most 58 characters"),
        (UDEV_MANAGER + "resorces: []", "did you mean 'resources'?"),
    ],
)
def test_what_those_tools_fail_on_later_is_refused_now(text, said):
    assert said in errors(text)[0]


@pytest.mark.parametrize("matcher", [r"\pL+\z", r"\Qa.b\E", "(?P<n>a)", "(?U)a+", "a(?i)b"])
def test_matchers_take_gos_syntax(matcher):
    assert load(UDEV_MANAGER.replace("ssd_(.*)", matcher)).config.partitions[0].matcher == matcher
