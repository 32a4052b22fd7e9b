"""Getting in at the API server as a pod does."""

import json
import ssl
from pathlib import Path

from tests.rigs.machine import run

ACCOUNT = Path("/run/secrets/kubernetes.io/serviceaccount")  # in the tests' own /run


def serve_tls(api, folder):
    """Returns the certificate."""
    key, certificate = folder / "key", folder / "certificate"
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", "/CN=fake", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", *kind, *names, "-keyout", key, "-out", certificate)
    with api.outage():
        api.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        api.tls.load_cert_chain(certificate, key)
    return certificate


def test_a_service_account_is_waited_for_and_its_token_read_again(
    root, node, api, service, sticks, folder, request
):
    def wait_for_problem(text):
        service.wait_for_status(lambda status: text in str(status.problems), repr(text))

    account, units = folder / "account", [sticks.plug("cow0")]
    account.mkdir()
    (account / "namespace").write_text("devherd")
    (account / "ca.crt").symlink_to(serve_tls(api, folder))
    (account / "token").symlink_to(folder / "token")
    del service.environment["DEVHERD_KUBECONFIG"]
    service.environment["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
    service.environment["KUBERNETES_SERVICE_PORT"] = str(api.port)
    node.configure(sticks.rule("cow")).start()
    wait_for_problem("no credentials")

    ACCOUNT.parent.mkdir(parents=True, exist_ok=True)
    ACCOUNT.symlink_to(account)
    request.addfinalizer(ACCOUNT.unlink)
    node.wait_for_units(*units)
    api.rotate_token()
    units.append(sticks.plug("cow1"))
    claim = node.claim("mine", node.wait_for_units(*units)[units[1]])
    api.refuse(403, ["get"])
    assert "RBAC" in node.driver.prepare(claim)[claim.uid].error
    assert node.container(node.prepare(claim))

    with api.outage():
        api.versions = []
    wait_for_problem("does not serve resource.k8s.io")


def test_a_credential_command_of_version_1_is_used(node, api, sticks, folder):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "status": {"token": api.token}})
    script = f"echo $KUBERNETES_EXEC_INFO | grep -q '{version}\"' && echo '{answer}'"
    command = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    config = json.loads(api.kubeconfig.read_text())
    config["users"][0]["user"] = {"exec": command | {"interactiveMode": "Never"}}
    api.kubeconfig.write_text(json.dumps(config))
    unit = sticks.plug("cow")
    assert unit in node.start(sticks.rule("cow")).wait_for_units(unit)
