"""smarter-device-manager's file, and the mistakes that people make in it."""

import pytest

from chassis.settings import Settings
from discovery.config.loading import load_config
from discovery.config.source import ConfigText
from discovery.kinds.table import adapted, least_needed
from tests.discovery.config.test_loading import errors, load

FUSE = "- devicematch: ^fuse$\n  nummaxdevices: 20\n"


@pytest.mark.parametrize(
    "text",
    [
        FUSE,
        f"smarterDevices:\n{FUSE}",
        '[{"deviceMatch": "^fuse$", "numMaxDevices": "20"}]',
        f"domain: a.b\nresources: [{{name: kvm, match: {{name: kvm}}}}]\nsmarterDevices:\n{FUSE}",
    ],
)
def test_the_list_is_a_whole_file_or_under_a_key(text):
    loaded = load(text)
    (entry,) = loaded.config.smarter_devices
    assert (entry.devicematch, entry.nummaxdevices, loaded.warnings) == ("^fuse$", 20, [])


def test_device_flags_join_a_bare_list():
    settings = Settings.resolve({"device": "{name: zero, groups: [{paths: [{path: /dev/zero}]}]}"})
    config = load_config(ConfigText("c.yaml", FUSE), settings).config
    assert (len(config.smarter_devices), len(config.devices)) == (1, 1)


def test_only_the_hardware_can_tell_how_many_plugins_it_needs():
    assert least_needed(adapted(ConfigText("c.yaml", FUSE), None)) == (0, [], True)


@pytest.mark.parametrize(
    ("text", "start", "advice"),
    [
        (FUSE.replace("^fuse$", "'*fuse'"), "1:16: smarterDevices[0].devicematch", "write .*"),
        (FUSE.replace("^fuse$", "''"), "1:16: smarterDevices[0].devicematch", "such as ^fuse$"),
        (FUSE.replace("^fuse$", ""), "1:3: smarterDevices[0]", "'devicematch' is missing"),
        (FUSE.replace("20", "-1"), "2:18: smarterDevices[0].nummaxdevices", "write 0 or more"),
        (FUSE.replace("20", "many"), "2:18: smarterDevices[0].nummaxdevices", "a whole number"),
        (FUSE.replace("match", "mach"), "1:3: ", "did you mean 'devicematch'?"),
        (FUSE + "  api: volume", "1:3: smarterDevices[0]", "'api: device-plugin'"),
        ("devicematch: ^fuse$\nnummaxdevices: 1", "1:14: 'devicematch'", "write '- '"),
        ("- name: fuse", "1:1: the config is not a mapping", "'resources:'"),
    ],
)
def test_an_error_has_its_place_and_its_fix(text, start, advice):
    assert any(each.startswith(f"c.yaml:{start}") and advice in each for each in errors(text))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("- devicematch: ^fuse$", "a 'nummaxdevices' of 1 or more"),
        (FUSE.replace("20", "0"), "a 'nummaxdevices' of 1 or more"),
        (FUSE.replace("nummaxdevices", "count"), "did you mean 'nummaxdevices'?"),
        (FUSE.replace("^", "/dev/"), "write '^fuse$'"),
        (FUSE.replace("fuse", "ttyUSB*"), "write '^ttyUSB.*$'"),
        ("[]", "nothing is offered"),
    ],
)
def test_what_would_offer_less_than_was_meant_is_a_warning(text, advice):
    assert any(advice in str(each) for each in load(text).warnings)


@pytest.mark.parametrize("pattern", ["^*tun$", "^ttyACM*", "^video[0-9]*$", r"^net\/tun$"])
def test_a_pattern_that_works_draws_no_warning(pattern):
    assert not load(FUSE.replace("^fuse$", pattern)).warnings
