"""What `devherd check` says of the rules that match nothing, or less than was meant."""

from chassis.settings import Settings
from discovery.hardware.udev import open_context
from discovery.output.misses import near_misses_of
from discovery.output.moment import Moment
from discovery.output.node_view import read_all_devices
from discovery.output.preview import Preview
from discovery.output.store import Store
from discovery.rules.conditions import selects
from discovery.rules.findings import Findings
from discovery.rules.rule import Rule
from discovery.rules.unit import Notice


def rules_matching_nothing(findings: Findings) -> list[Rule]:
    """A batch has its unit even while no partition is in it."""
    candidates = [each for of_one in findings.candidates.values() for each in of_one]
    filled = {
        each.rule
        for each in candidates
        if each.unit.footprint.parts or each.unit.nodes or each.unit.mounts
    }
    hollow = {each.rule for each in candidates if each.rule.selectors} - filled
    return [r for r in findings.rules if r in hollow or r in findings.review.idle_rules]


def all_near_misses(seen: Preview, settings: Settings) -> list[Notice]:
    rules, known = seen.pipeline.rules, seen.hardware.devices
    nodes = [each for each in known.values() if each.node]
    doubtful = [
        rule
        for rule in rules.rules
        for selectors in [(*rule.selectors, *rule.exclusions)]
        if not all(any(selects(each, device) for device in nodes) for each in selectors)
    ]
    if not doubtful:  # Reading every device takes time.
        return []
    others = read_all_devices(open_context(), rules.needs, Store(settings.state_dir).records)
    view = Moment(seen.pipeline, {**others, **known}, None, {}, seen.has_udevd)
    return sorted({notice for rule in doubtful for notice in near_misses_of(rule, view)})
