"""Completion, as bash runs it."""

import subprocess

from tests.rigs.service import BIN

_COMPLETE = """
eval "$(devherd completion bash)"
compopt() { :; }
function=$(complete -p devherd | grep -Po '(?<=-F )\\S+')
COMP_LINE=$1 COMP_POINT=${#1} "$function" devherd
printf '%s\\n' "${COMPREPLY[@]}"
"""


def test_commands_flags_resources_and_devices_are_completed(service, kubelet, sticks):
    def completed(line):
        environment = {**service.environment, "PATH": f"{BIN}:{service.environment['PATH']}"}
        command = ["bash", "-c", _COMPLETE, "bash", f"devherd {line}"]
        return subprocess.check_output(command, env=environment, text=True).split()

    service.configure(resources=[sticks.rule("zigbee")])
    assert completed("st") == ["status", "storage-classes"]
    assert completed("check --str") == ["--strict"]
    assert completed("explain zig") == ["zigbee"]
    assert completed("devices urando") == ["urandom"]
    service.start().wait_until_ready()
    service.config.unlink()
    assert completed("restart example.com/") == ["example.com/zigbee"]
    assert completed("logs disc") == ["discovery"]
