"""Every config in the manual passes `devherd check` as it stands.

A YAML or JSON block counts as a config unless it is plainly a Kubernetes manifest, so a config
with a misspelt key is checked too. A config under another language, or none, fails a test.
"""

import json
import re

import pytest
import yaml

from tests.docs.pages import PAGES, ROOT, blocks_of

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
DATA_LANGUAGES = ("yaml", "yml", "json")
TOP_LEVEL_KEYS = json.loads((ROOT / "docs/config.schema.json").read_text())["properties"]


def is_manifest(text):
    """A KubeVirt resource is a manifest, but devherd also takes it as a config."""
    try:
        documents = list(yaml.safe_load_all(text))
    except yaml.YAMLError:
        return False
    return bool(documents) and all(
        isinstance(each, dict)
        and {"apiVersion", "kind"} <= each.keys()
        and each["kind"] != "KubeVirt"
        for each in documents
    )


CONFIGS = [b for b in BLOCKS if b.language in DATA_LANGUAGES and not is_manifest(b.text)]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda block: block.place)
def test_the_config_passes_check(service, config):
    service.config.write_text(config.text)
    done = service.cli("check", "--json")
    assert done.returncode == 0, done.stderr
    # In the other tools' formats an unknown key is only a warning, which starts with its place.
    warnings = json.loads(done.stdout)["warnings"]
    assert [each for each in warnings if each.startswith(str(service.config))] == []


def test_configs_are_found():
    pages = {config.place.partition(":")[0] for config in CONFIGS}
    assert {"README.md", "docs/getting-started.md", "docs/configuration.md"} <= pages


def test_no_config_is_fenced_as_something_else():
    key = re.compile(rf"^({'|'.join(TOP_LEVEL_KEYS)}):( |$)", re.MULTILINE)
    others = [block for block in BLOCKS if block.language not in DATA_LANGUAGES]
    assert [block.place for block in others if key.search(block.text)] == []
