"""Reading a config: what is accepted, and what is said of the rest."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from discovery.config.loading import load_config
from discovery.config.problems import ConfigError
from discovery.config.source import ConfigText, read_config

CLEAN = """\
domain: example.com
resources:
  - name: fuse
    match: {path: /dev/fuse}
    shares: 100
  - name: modem
    match: {path: /dev/ttyUSB*}
    shares: 100
    containerPath: /dev/modem
"""


def load(text):
    return load_config(ConfigText("c.yaml", text))


def errors(text):
    with pytest.raises(ConfigError) as raised:
        load(text)
    return raised.value.lines


def test_every_error_is_listed_with_its_place_its_value_and_a_fix():
    text = """\
domain: example.com
reconcile_interval: 60
resources:
  - name: -fuse
    match: {path: fuse}
    shares: many
    permissions: rx
  - name: modem
    containerpth: /dev/modem
    shares: 0
  - name: modem
    match: /dev/ttyUSB0
partitions:
  - matcher: 'db_(.*'
  - matcher: '(a)(b)'
"""
    assert errors(text) == [
        "c.yaml:2:21: reconcile_interval is '60': "
        "write a positive duration with its unit, such as 30s or 1m30s",
        "c.yaml:4:11: resources[0].name is '-fuse': "
        "a resource name has letters, digits and -_. only, and starts and ends without -_.",
        "c.yaml:5:19: resources[0].match.path is 'fuse': "
        "write an absolute path, such as /dev/ttyUSB*",
        "c.yaml:6:13: resources[0].shares is 'many': write a whole number",
        "c.yaml:7:18: resources[0].permissions is 'rx': "
        "combine r (read), w (write) and m (mknod), such as rw",
        "c.yaml:8:5: resources[1]: the key 'match' is missing; add it",
        "c.yaml:9:5: unknown key 'containerpth' in resources[1]; did you mean 'containerPath'?",
        "c.yaml:10:13: resources[1].shares is '0': write 1 or more",
        "c.yaml:11:11: resources[2].name is 'modem', as is resources[1].name; rename one",
        "c.yaml:12:12: resources[2].match is '/dev/ttyUSB0': write 'key: value' pairs",
        "c.yaml:14:14: partitions[0].matcher is 'db_(.*': "
        "not a regular expression in RE2's syntax (missing ): db_(.*)",
        "c.yaml:15:14: partitions[1].matcher is '(a)(b)': "
        "only the label may be a group; write the others as (?:...)",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- a\n", "the config is not a mapping"),
        (CLEAN.replace("shares", "count", 1), "'count' in resources[0]; did you mean 'shares'?"),
        (CLEAN.replace("containerPath", "mountPath"), "did you mean 'containerPath'?"),
        (
            "kind: ConfigMap\ndata: {c.yml: 'domain: a.b'}",
            "give only the text under its data.c.yml",
        ),
        ("config: {domain: a.b}", "Helm values"),
        (CLEAN + "partitions: [{matcher: '*db'}]", "write .* in place of *"),
        ("domain: a.b\npartitions: [{matchr: db}]", "did you mean 'matcher'?"),
        (CLEAN.replace("domain: example.com", ""), "the key 'domain' is missing"),
        (CLEAN.replace("domain", "domian"), "1:1: unknown key 'domian'; did you mean 'domain'?"),
        (CLEAN.replace("resources", "resorces"), "did you mean 'resources'?"),
        (CLEAN.replace("example.com", "a.kubernetes.io"), "use your own domain"),
        (CLEAN + "domain: b.com\n", "10:1: duplicate key 'domain', first on line 1"),
        (CLEAN + "Domain: b.com\n", "10:1: duplicate key 'Domain', first on line 1"),
        (CLEAN.replace("    shares: 100\n  -", "\tshares: 100\n  -"), "5:1: a tab in the indent"),
        (CLEAN.replace("domain: ", "domain:\xa0"), "1:8: a no-break space"),
        (f"```yaml\n{CLEAN}```", "1:1: a Markdown fence"),
        (CLEAN + "---\n" + CLEAN, "11:1: a second YAML document"),
        (CLEAN + "\x1b", "10:1: YAML does not allow the character '\\x1b'"),
        (CLEAN + 'partitions: [{matcher: "\\d"}]', "in single quotes"),
        (CLEAN + "partitions: [{matcher: *db}]", "no anchor '&db'"),
        (CLEAN + "partitions: {matcher: db}", "is a mapping: write a list"),
        (CLEAN + "partitions: [~]", "partitions[0] is empty"),
        (CLEAN + "partitions: [{matcher: db", "not valid YAML"),
        (
            CLEAN.replace("USB*", "USB0").replace("{path: /dev/fuse}", "{path: '/dev/[a'}"),
            "not closed",
        ),
        (CLEAN.replace("/dev/modem", "/dev/../etc"), "without '..'"),
    ],
)
def test_one_mistake_gets_one_error(text, said):
    (line,) = errors(text)
    assert said in line


def rule(match):
    return f"domain: a.b\nresources: [{{name: r, match: {{{match}}}}}]"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "nothing is offered"),
        ("# nothing\n---\n", "nothing is offered"),
        ("domain: example.com\npartitions: []\nresources:\n", "nothing is offered"),
        ("permittedHostDevices:\n  pciHostDevices:\n  usb: []", "nothing is offered"),
        (CLEAN.replace("shares: 100", "shares:", 1), "5:5: resources[0].shares has no value"),
        (rule("label: db_*"), "for any text, write 'db_.*'"),
        (rule("properties: {ID_MODEL: Sonoff*}"), "ID_MODEL is 'Sonoff*': this is a regular"),
        (rule("usb: '10c4:*'"), "write '10c4:.*'"),
        (rule("path: /dev/ttyUSB.*"), "this is a glob"),
        (rule("path: '/dev/video[0-9]+'"), "this is a glob"),
        (rule("properties: {ID_MODEL: GRID\xa0T4}"), "invisible character U+00A0"),
        (rule("serial: 'A1 '"), "spaces at the ends"),
        (CLEAN + "partitions: [{matcher: db_*}]", "write 'db_.*'"),
        (CLEAN + "partitions: [{matcher: }]", "matcher has no value"),
        (CLEAN + "networkRdma: [{matcher: ib, domain: b.org}]", "udev-manager ignores this key"),
        ("devices: [{name: a, groups: [{shares: 2}]}]", "did you mean 'count'?"),
    ],
)
def test_one_doubt_gets_one_warning(text, said):
    (warning,) = load(text).warnings
    assert said in str(warning)


@pytest.mark.parametrize(
    "text",
    [
        rule("path: /dev/spidev0.*"),
        rule("path: /dev/serial/by-id/usb-Maker_Inc.*"),
        rule("name: 'sd[a-z]*', serial: '0*12', label: 'db_\\d*'"),
        CLEAN + "    env:\n    extraNodes:\n",
        CLEAN + "partitions: [{domain: ''}]\nnetworkRdma: [{domain: example.com}]",
    ],
)
def test_what_is_right_gets_no_warning(text):
    assert load(text).warnings == []


@pytest.mark.parametrize(
    ("written", "seconds"), [("30s", 30), ("1m30s", 90), ("1.5h", 5400), ("250ms", 0.25)]
)
def test_durations(written, seconds):
    assert load(CLEAN + f"reconcile_interval: {written}").config.reconcile_interval == seconds


def test_entries_can_have_one_name_if_no_node_gets_both():
    text = "domain: a.b\nresources:" + "\n- {name: r, match: {name: a}, nodeSelector: {%s}}" * 2
    assert len(load(text % ("room: hall", "room: garage")).config.resources) == 2
    assert "rename one" in errors(text % ("room: hall", "floor: top"))[0]


def test_defaults():
    config = load(CLEAN).config
    assert (config.reconcile_interval, config.forget_after) == (60, 3600)


@pytest.mark.parametrize("written", ["60", "0", "0s", "-5s", "1d", "s", "1m 30s", "''", "[1s]"])
def test_what_is_no_positive_duration_is_refused(written):
    assert "write a positive duration" in errors(CLEAN + f"reconcile_interval: {written}")[0]


ANCHORED = """\
x-shared: &shared {shares: 100, name: overridden}
domain: example.com
resources:
  - {<<: *shared, name: fuse, match: {path: /dev/fuse}}
  - {name: modem, <<: [*shared], match: {path: /dev/ttyUSB*}, containerPath: /dev/modem}
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        json.dumps(yaml.safe_load(CLEAN)).encode(),
        json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
        json.dumps(yaml.safe_load(CLEAN)).replace("/", "\\/").encode(),
        f"# é\n---\n{CLEAN}...\n".encode(),
        f"---\n{CLEAN}---\n".encode(),
        CLEAN.replace("\n", "  # why\n").encode(),
        CLEAN.replace("name", "Name").replace("containerPath", "CONTAINERPATH").encode(),
        CLEAN.replace("100", '"100"').encode(),
        (CLEAN + "partitions:\nforget_after: null").encode(),
        ANCHORED.encode(),
    ],
    ids=lambda saved: repr(saved[:12]),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "c.yaml").write_bytes(saved)
    assert load_config(read_config(f"file:{tmp_path}/c.yaml")) == load(CLEAN)


def test_a_file_in_a_legacy_encoding_is_told_where(tmp_path):
    (tmp_path / "c.yaml").write_bytes((CLEAN + "name: caf\xe9").encode("latin-1"))
    with pytest.raises(ConfigError, match=r"c\.yaml:10:10: byte 0xe9 is not valid UTF-8; save"):
        read_config(f"{tmp_path}/c.yaml")


def test_limits(tmp_path):
    assert "nested more than 32 levels" in errors("a: " + "[" * 40 + "]" * 40)[0]
    assert "nest" in errors("a: " + "[" * 500_000)[0]
    laughs = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    assert "more than 100,000 values" in errors(f"x-0: &a0 ha\n{laughs}")[0]
    chain = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400))
    assert "resources[0] is a list" in errors(f"x-0: &a0 ha\n{chain}resources: *a400")[0]
    rules = "".join(f"  - {{name: r{n}, match: {{path: /dev/r{n}}}}}\n" for n in range(255))
    assert "257 rules; a node takes at most 256" in errors(CLEAN + rules)[0]
    assert "write at most 10000" in errors(CLEAN.replace("100", "10001"))[0]
    with pytest.raises(ConfigError, match="at most 1 MiB"):
        read_config("/dev/zero")


@settings(max_examples=300)
@given(st.data())
def test_no_damage_gives_anything_but_a_config_or_a_config_error(data):
    start = data.draw(st.integers(0, len(ANCHORED)))
    inserted = data.draw(st.text("\n\t :-[]{}&*!|>'\"#,?%<~a0\x00\x85", max_size=6))
    damaged = ANCHORED[:start] + inserted + ANCHORED[start + data.draw(st.integers(0, 12)) :]
    try:
        rules = load(damaged).config.resources
    except ConfigError as error:
        rules = [line for line in error.lines if line.startswith("c.yaml:") and line.isprintable()]
    assert rules
