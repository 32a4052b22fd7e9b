"""The shipped alert rules, run by Prometheus's own promtool."""

import json
import re
from pathlib import Path

import yaml

from tests.rigs import machine

RULES = Path(__file__).parents[2] / "deploy/chart/alerts.yaml"

# A minute a sample. Each series is quiet at first, and in trouble by the 60th minute.
LASTING, BRIEF = "0x20 1x40", "0x58 1 1"
LOST, BLIP = "1x20 0x40", "1x58 0 0"
RISING, ONCE = "0x20 0+1x40", "0x55 1x5"
CASES = [
    ({"up{}": LOST, "devherd_build_info{}": "1x20"}, "DevherdDown"),
    ({"up{}": LOST}, None),
    ({"up{}": BLIP, "devherd_build_info{}": "1x58"}, None),
    ({"devherd_in_sync{}": LOST, "devherd_ready{}": LOST}, "DevherdOutOfSync"),
    ({"devherd_in_sync{}": BLIP, "devherd_ready{}": BLIP}, None),
    ({"devherd_in_sync{}": "1x60", "devherd_ready{}": LOST}, "DevherdNotReady"),
    ({"devherd_stale_holders{}": LASTING}, "DevherdStaleHolder"),
    ({"devherd_stale_holders{}": BRIEF}, None),
    ({"devherd_volumes_missing{}": LASTING}, "DevherdVolumeLostItsDisk"),
    ({"devherd_refused_starts_total{}": ONCE}, "DevherdStartsRefused"),
    ({'devherd_units{health="unhealthy"}': LASTING}, "DevherdUnhealthyDevice"),
    ({'devherd_units{health="healthy"}': LASTING}, None),
    ({"devherd_respawns_total{}": RISING}, "DevherdProcessKeepsDying"),
    ({"devherd_respawns_total{}": ONCE}, None),
    ({'devherd_registrations_total{cause="displaced"}': RISING}, "DevherdKeepsRegistering"),
    ({'devherd_registrations_total{cause="start"}': ONCE}, None),
    ({"devherd_drift_total{}": ONCE}, "DevherdMissesEvents"),
    ({"devherd_warnings{}": LASTING}, "DevherdHasWarnings"),
    ({"devherd_warnings{}": BRIEF}, None),
]


def test_each_alert_fires_for_its_own_trouble_and_not_for_a_blip(prometheus, folder):
    def case(series, alert):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": values} for s, values in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "60m", "exp_samples": firing}],
        }

    tests = folder / "tests.yaml"
    tests.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case(*c) for c in CASES]}))
    promtool = prometheus / "promtool"
    machine.run(promtool, "check", "rules", RULES)
    machine.run(promtool, "test", "rules", tests)


def test_every_alert_has_a_case():
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules} == {alert for _, alert in CASES if alert}


def test_every_metric_that_the_rules_name_is_served(service, kubelet, sticks):
    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow")]).start().wait_until_ready()
    served = set(re.findall(r"^devherd_\w+", service.http("/metrics")[1], re.MULTILINE))
    assert set(re.findall(r"devherd_\w+", RULES.read_text())) <= served
