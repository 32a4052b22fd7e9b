"""What the chart renders. `make test-image` installs it."""

import itertools
import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from chassis.process.memory import CLUSTER_CLIENT, Budget
from chassis.state.volumes import LINKS
from devherd import __version__
from tests.deploy.conftest import CHART, CHECKOUT, Refused
from tests.rigs.machine import run

FUSE = {"name": "fuse", "match": {"path": "/dev/fuse"}}
CONFIG = {"domain": "example.com", "resources": [FUSE]}
DIGEST = f"sha256:{'a' * 64}"
DRA = {"enabled": True}
VOLUMES = {
    "domain": "example.com",
    "api": "volume",
    "resources": [
        {"name": "Data", "match": {"subsystem": "block"}},
        {**FUSE, "api": "device-plugin"},
    ],
    "partitions": [{"matcher": "a"}, {"matcher": "b"}],
    "devices": [{"name": "disks", "groups": [{"paths": [{"path": "/dev/sd*"}]}]}],
}
EVERY_DIALECT = {
    "resourceList": [
        {"resourceName": "vf_a", "selectors": {"vendors": ["8086"]}},
        {"resourceName": "vf_b", "resourcePrefix": "b.io", "selectors": [{"isRdma": True}]},
    ],
    "smarterDevices": [
        {"devicematch": pattern, "nummaxdevices": 2}
        for pattern in ("^net/tun$", "^ttyUSB[0-9]*$", "^snd?$", "video", "nvidia-gpu")
    ],
    "configList": [{"resourceName": "hca", "rdmaHcaMax": 2, "devices": ["ib0"]}],
    "domain": "example.com",
    "api": "dra",
    "resources": [
        FUSE,
        {**FUSE, "name": "Disk_{serial}", "domain": "example.org"},
        {**FUSE, "name": "n" * 63},
        {**FUSE, "name": "left-out", "api": "device-plugin"},
    ],
    "partitions": [{"matcher": "a"}, {"matcher": "b"}],
    "batchPartitions": [{"name": "all", "matcher": "c"}],
    "networkBandwidth": [{"matcher": "eth", "mbpsPerShare": 100}],
    "networkRdma": [{"matcher": "ib"}],
    "numaAffinity": [{"name": "zero"}],
    "devices": [{"name": "serial", "groups": [{"paths": [{"path": "/dev/ttyUSB*"}]}]}],
    "gpus": {"mig": "mixed", "shares": 2, "renameShared": True},
    "permittedHostDevices": {
        "pciHostDevices": [
            {"resourceName": "a.io/t4", "pciVendorSelector": "10de:1eb8"},
            {
                "resourceName": "a.io/nic",
                "pciVendorSelector": "8086:10d3",
                "externalResourceProvider": True,
            },
        ]
    },
}


def pod_of(objects):
    return objects["DaemonSet"][0]["spec"]["template"]["spec"]


def host_paths(objects):
    return {v["name"]: v["hostPath"]["path"] for v in pod_of(objects)["volumes"] if "hostPath" in v}


def variables(objects):
    return {each["name"]: each.get("value") for each in pod_of(objects)["containers"][0]["env"]}


def test_the_generated_files_are_current(helm, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run("scripts/generate-deploy", folder, cwd=CHECKOUT, env={**os.environ, "PATH": path})
    for name in (
        "deploy/devherd.yaml",
        "deploy/chart/values.schema.json",
        "deploy/chart/config-keys.txt",
    ):
        assert (CHECKOUT / name).read_text() == (folder / name).read_text(), "run `make deploy`"
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_by_default_the_pod_has_no_privilege(render):
    pod = pod_of(render(config=CONFIG))
    [container] = pod["containers"]
    security = container["securityContext"]
    assert not security["privileged"]
    assert security["readOnlyRootFilesystem"]
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert pod["priorityClassName"] == "system-node-critical"
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert (
        container["resources"]["requests"]["memory"]
        == f"{Budget(helpers=[CLUSTER_CLIENT], has_immortal_code=True).needed_mib(8)}Mi"
    )
    writable = {each["name"] for each in container["volumeMounts"] if not each.get("readOnly")}
    assert writable == {"runtime", "state", "device-plugins", "cdi", "device-info", "volume-links"}


WITH_VOLUMES = CONFIG | {"resources": [{"name": "db", "api": "volume", "match": {"label": "db"}}]}


def test_of_dev_only_the_links_that_volumes_need_are_writable(render):
    def in_dev(config, **values):
        mounts = pod_of(render(config=config, **values))["containers"][0]["volumeMounts"]
        writable = (each["mountPath"] for each in mounts if not each.get("readOnly"))
        return [each for each in writable if each.startswith("/dev")]

    assert in_dev(WITH_VOLUMES) == ["/dev/disk", LINKS]
    assert (in_dev(CONFIG), in_dev(CONFIG, cluster={"enabled": False})) == ([LINKS], [])


@pytest.mark.parametrize("limits", [{}, {"memory": "1Gi"}, {"memory": "1Gi", "cpu": "1"}])
def test_with_volumes_a_second_container_changes_neither_kubectls_default_nor_the_qos_class(
    render, limits
):
    objects = render(config=WITH_VOLUMES, resources={"limits": limits}, podAnnotations={"a": "b"})
    template = objects["DaemonSet"][0]["spec"]["template"]
    first, sweeper = template["spec"]["containers"]
    default = {"kubectl.kubernetes.io/default-container": first["name"]}
    assert template["metadata"]["annotations"] == {"a": "b", **default}
    resources = sweeper["resources"]
    assert resources.get("limits", {}) == {key: resources["requests"][key] for key in limits}
    assert sweeper["securityContext"] == first["securityContext"]


def rights(objects):
    rules = objects["ClusterRole"][0]["rules"]
    return {f"{verb} {kind}" for r in rules for verb in r["verbs"] for kind in r["resources"]}


def test_the_rights_are_the_least_and_none_to_change_a_pod_comes_without_its_policy(render):
    harmless = {"watch pods", "watch nodes", "create events"}
    harmless |= {"list persistentvolumes", "watch persistentvolumes"}
    confined = {*harmless, "delete pods", "delete persistentvolumes"}
    assert rights(render(config=CONFIG)) == confined
    assert rights(render(config=VOLUMES)) == {*confined, "create persistentvolumes"}
    evicting = {"config": CONFIG, "cluster": {"evictions": True}}
    assert rights(render(**evicting)) == {*confined, "create pods/eviction"}
    old = render("--kube-version=1.29.0", **evicting)
    assert (rights(old), "ValidatingAdmissionPolicy" in old) == (harmless, False)
    unconfined = render("--kube-version=1.29.0", config=CONFIG, cluster={"admissionPolicy": False})
    assert rights(unconfined) == {*harmless, "delete pods"}


@pytest.mark.parametrize("cluster", [{"enabled": False}, None], ids=["off", "reused values"])
def test_without_the_cluster_process_the_pod_has_no_api_access(render, cluster):
    objects = render(config=CONFIG, cluster=cluster)
    assert sorted(objects) == ["ConfigMap", "DaemonSet", "Job"]
    assert pod_of(objects)["automountServiceAccountToken"] is False
    objects = render(config=CONFIG, cluster=cluster, dra=DRA)
    assert variables(objects)["DEVHERD_CLUSTER"] == "false"
    assert not any("pods" in each for each in rights(objects))


def test_no_change_of_the_config_changes_the_pod(render):
    configs = (CONFIG, EVERY_DIALECT, {**CONFIG, "api": "dra", "dra_driver": "other.example"})
    first, *others = (render(config=each, dra=DRA)["DaemonSet"][0] for each in configs)
    assert all(each["spec"]["template"] == first["spec"]["template"] for each in others)


@pytest.mark.parametrize(
    "text",
    [
        "# {{ .Values }} $(HOME)\r\ndomain: a.b\r\n"
        "devices: [{name: x, groups: [{usb: [{vendor: 0403, product: 6001}]}]}]",
        "\ufeff  domain: a.b # grüße\n  partitions:\n  - matcher: '---'\n\n\n",
        "- devicematch: ^fuse$\n  nummaxdevices: 2\n",
    ],
    ids=["crlf", "indented", "list"],
)
def test_a_configs_text_arrives_as_it_is(render, text):
    objects = render(configText=text)
    assert objects["ConfigMap"][0]["data"]["config.yaml"] == text
    assert objects["Job"][0]["spec"]["template"]["metadata"]["annotations"]["config"] == text


def test_two_releases_share_no_port_state_or_name(render):
    one, two, elsewhere = (
        render(f"--namespace={namespace}", release=release, config=CONFIG, dra=DRA)
        for release, namespace in (("a", "x"), ("b", "x"), ("a", "y"))
    )
    for trait in (
        lambda objects: variables(objects)["DEVHERD_LISTEN"],
        lambda objects: host_paths(objects)["state"],
        lambda objects: objects["ClusterRole"][0]["metadata"]["name"],
    ):
        assert len({trait(one), trait(two), trait(elsewhere)}) == 3


@pytest.mark.parametrize(
    ("config", "version", "surge"),
    [
        (CONFIG, "1.34.0", 0),
        ({**CONFIG, "api": "volume"}, "1.34.0", 0),
        ({**CONFIG, "api": "dra"}, "1.34.0-eks-1", 1),
        ({**CONFIG, "api": "dra"}, "1.32.0", 0),
        ({**CONFIG, "resources": [{**FUSE, "api": "DRA"}]}, "1.33.0", 1),
        ({**CONFIG, "resources": [{**FUSE, "api": "dra"}], "gpus": {}}, "1.34.0", 0),
        (
            {**CONFIG, "api": "dra", "Partitions": [{"matcher": "a", "API": "device-plugin"}]},
            "1.34.0",
            0,
        ),
    ],
)
def test_pods_overlap_only_when_every_resource_is_dra(render, config, version, surge):
    objects = render(f"--kube-version={version}", configText=json.dumps(config), dra=DRA)
    rolling = objects["DaemonSet"][0]["spec"]["updateStrategy"]["rollingUpdate"]
    assert rolling == {"maxSurge": surge, "maxUnavailable": 1 - surge}


@pytest.mark.parametrize("domain", ["example.com", f"{'long-' * 12}name.example"])
def test_the_device_classes_are_those_of_the_command(render, service, domain):
    listed = [f"{domain}/part-a", "example.org/Disk_7", f"{domain}/fuse"]
    config = {**EVERY_DIALECT, "domain": domain, "extendedResources": listed}
    printed = yaml.safe_load_all(service.configure(**config).cli("device-classes").stdout)
    rendered = render(config=config, dra=DRA)["DeviceClass"]
    ours, theirs = (
        {c["metadata"]["name"]: (c["metadata"].get("annotations"), c["spec"]) for c in each}
        for each in (rendered, printed)
    )
    assert ours == theirs
    assert len(ours) == 22
    extended = {spec.get("extendedResourceName") for _, spec in ours.values()}
    assert {*listed, "nvidia.com/gpu.shared", None} <= extended
    assert "*" not in str(extended)


def test_the_storage_classes_are_those_of_the_command(render, service):
    def by_name(classes):
        return {each["metadata"]["name"]: each | {"metadata": None} for each in classes}

    printed = by_name(
        yaml.safe_load_all(service.configure(**VOLUMES).cli("storage-classes").stdout)
    )
    assert by_name(render(config=VOLUMES)["StorageClass"]) == printed
    assert by_name(render(config=VOLUMES, volumes=None)["StorageClass"]) == printed
    assert {"disks.example.com", "part-any.example.com"} < printed.keys()
    assert {each["volumeBindingMode"] for each in printed.values()} == {"WaitForFirstConsumer"}
    assert "StorageClass" not in render(config=VOLUMES, volumes={"storageClasses": False})
    with pytest.raises(Refused, match=r"cluster\.admissionPolicy=false"):
        render("--kube-version=1.29.0", config=VOLUMES)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (CONFIG, "the values have resources, domain, .* --set-file configText=FILE"),
        ({"gpus": {"mig": "mixed"}}, "the values have gpus.mig, .* --set-file"),
        ({"kind": "ConfigMap", "data": {}}, "--set-file configText=FILE"),
        ({"configText": "my/config.yaml"}, "--set-file configText=my/config.yaml"),
        ({"config": "config.yaml"}, "--set-file configText=config.yaml"),
        (
            {"image": {"repository": "r.example:5000/d:1.0"}},
            "=r.example:5000/d and .* image.tag=1.0",
        ),
        ({"image": {"repository": f"d:1@{DIGEST}"}}, f"repository=d and image.digest={DIGEST}"),
        (
            {"config": {"gpus": {"nodeSelector": {"a": "b"}}}, "cluster": {"enabled": False}},
            "nodeSelector, which needs the Node's labels",
        ),
        ({"image": {"digest": "abc"}}, "digest"),
        ({"config": CONFIG, "existingConfigMap": "mine"}, "keep one"),
        ({"config": CONFIG, "configText": "a: b"}, "keep one"),
        ({"configText": "a: [b"}, "not valid YAML"),
        ({"config": {**CONFIG, "api": "dra"}}, "set dra.enabled=true"),
        ({"config": VOLUMES, "cluster": {"enabled": False}}, "set cluster.enabled=true"),
        ({"config": {**CONFIG, "extendedResources": ["example.com/fuse"]}}, "no entry with"),
        ({"config": {**CONFIG, "resources": [{**FUSE, "share": 2}]}}, "share"),
        ({"config": {**CONFIG, "resources": [{**FUSE, "match": {"serial": 259}}]}}, "serial"),
        ({"config": CONFIG, "kubelet": {"root": "var/lib"}}, "root"),
        ({"config": CONFIG, "toleration": []}, "toleration"),
    ],
)
def test_bad_values_are_refused_by_name(render, values, said):
    with pytest.raises(Refused, match=said):
        render(**values)


@pytest.mark.parametrize("name", ["k3s", "k0s", "microk8s", "talos"])
def test_a_distributions_values_move_the_mounts(render, name):
    file = CHART / "examples" / f"{name}.yaml"
    kubelet = yaml.safe_load(file.read_text())["kubelet"]
    objects = render(f"--values={file}", config=CONFIG, dra=DRA)
    paths = host_paths(objects)
    assert variables(objects)["DEVHERD_KUBELET_ROOT"] == kubelet["root"]
    assert paths["device-plugins"] == kubelet["pluginDirectory"]
    mounts = {m["name"]: m["mountPath"] for m in pod_of(objects)["containers"][0]["volumeMounts"]}
    # The driver tells the kubelet its socket's path, so that must be the host's.
    assert (
        mounts["plugins-registry"]
        == paths["plugins-registry"]
        == f"{kubelet['root']}/plugins_registry"
    )


def test_monitoring_opens_the_port_and_ships_the_alerts(render):
    assert variables(render(config=CONFIG))["DEVHERD_LISTEN"].startswith("127.0.0.1:")
    on = {"enabled": True}
    objects = render(config=CONFIG, podMonitor=on, alertRules=on, http={"port": 9123})
    assert variables(objects)["DEVHERD_LISTEN"] == ":9123"
    [endpoint] = objects["PodMonitor"][0]["spec"]["podMetricsEndpoints"]
    assert endpoint["relabelings"][0]["replacement"] == "$1:9123"
    assert objects["PrometheusRule"][0]["spec"] == yaml.safe_load(
        (CHART / "alerts.yaml").read_text()
    )


def test_gpus_need_privilege_only_without_nvidias_runtime(render):
    runtime = pod_of(render(config={"gpus": {}}, gpus={"enabled": True}))
    assert runtime["runtimeClassName"] == "nvidia"
    assert not runtime["containers"][0]["securityContext"]["privileged"]
    objects = render(config={"gpus": {}}, gpus={"enabled": True, "libraryDirectory": "/opt/lib"})
    security = pod_of(objects)["containers"][0]["securityContext"]
    assert security["privileged"]
    assert "allowPrivilegeEscalation" not in security  # The API server refuses the two together.
    assert host_paths(objects)["nvidia"] == "/opt/lib"


@pytest.mark.parametrize(
    ("config", "values", "monitors"),
    [({"mig": "Mixed"}, {}, True), ({}, {"monitorMig": True}, True), ({"mig": "none"}, {}, False)],
)
def test_mig_gets_what_nvml_needs_to_show_it(render, config, values, monitors):
    objects = render(config={"gpus": config}, gpus={"enabled": True, **values})
    (container,) = pod_of(objects)["containers"]
    assert ({"name": "NVIDIA_MIG_MONITOR_DEVICES", "value": "all"} in container["env"]) == monitors
    security = container["securityContext"]
    assert security["capabilities"] == {
        "drop": ["ALL"],
        **({"add": ["SYS_ADMIN"]} if monitors else {}),
    }
    assert ("allowPrivilegeEscalation" in security) != monitors
    assert "static-cdi" not in host_paths(objects)  # A node's /etc may be read-only.


def test_cdi_specs_and_gkes_file_are_mounted_when_the_config_needs_them(render):
    def mounted(config, **values):
        return host_paths(render(config={"gpus": config}, gpus={"enabled": True}, **values))

    assert mounted({"listAs": ["envvar", "cdi-cri"]})["static-cdi"] == "/etc/cdi"
    gke = {"gkeConfig": "/etc/nvidia/gpu_config.json"}
    assert mounted(gke)["gke-config"] == "/etc/nvidia"
    own = [{"name": "own", "mountPath": "/etc/nvidia/"}]
    assert "gke-config" not in mounted(gke, extraVolumeMounts=own)


def test_mps_gets_the_daemons_folder_and_its_program(render):
    shared = {"mps": True, "shares": 2}
    objects = render(config={"gpus": shared}, gpus={"enabled": True})
    paths, (container,) = host_paths(objects), pod_of(objects)["containers"]
    assert (paths["mps"], paths["mps-memory"]) == ("/run/nvidia/mps", "/run/nvidia/mps/shm")
    assert {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"} in container["env"]
    gke = {"enabled": True, "libraryDirectory": "/home/kubernetes/bin/nvidia/lib64"}
    paths = host_paths(render(config={"gpus": {**shared, "handOver": "gke"}}, gpus=gke))
    assert (paths["mps"], "mps-memory" in paths) == ("/tmp/nvidia-mps", False)
    assert paths["nvidia-programs"] == "/home/kubernetes/bin/nvidia/bin"


def test_names_labels_and_the_image_can_be_chosen(render):
    on = {"enabled": True}
    objects = render(
        config={**VOLUMES, "gpus": {"api": "dra"}},
        fullnameOverride="herd",
        commonLabels={"team": "1", "app.kubernetes.io/name": "other"},
        podLabels={"team": "2"},
        image={"repository": "r.example:5000/devherd", "digest": DIGEST},
        **dict.fromkeys(("dra", "podMonitor", "alertRules", "dashboard"), on),
    )
    for each in itertools.chain(*objects.values()):
        kind = each["kind"]
        assert each["metadata"]["labels"]["team"] == "1", kind
        assert each["metadata"]["name"].startswith("herd") or kind.endswith("Class"), kind
    [daemons], [job] = objects["DaemonSet"], objects["Job"]
    labels = daemons["spec"]["template"]["metadata"]["labels"]
    assert labels["team"] == "2"
    assert daemons["spec"]["selector"]["matchLabels"].items() <= labels.items()
    for pod in (pod_of(objects), job["spec"]["template"]["spec"]):
        assert pod["containers"][0]["image"] == f"r.example:5000/devherd@{DIGEST}"


def test_the_config_can_be_left_out_or_be_in_ones_own_config_map(render, service):
    service.config.write_text(render()["ConfigMap"][0]["data"]["config.yaml"])
    assert service.cli_json("check")["resources"] == []
    with pytest.raises(Refused, match="would withdraw every device"):
        render("--is-upgrade")
    objects = render(existingConfigMap="mine", existingConfigMapKey="devices.yaml")
    assert "ConfigMap" not in objects
    assert pod_of(objects)["volumes"][0]["configMap"] == {
        "name": "mine",
        "items": [{"key": "devices.yaml", "path": "config.yaml"}],
    }


def test_the_features_file_is_in_node_feature_discoverys_folder(render):
    objects = render(nodeFeatureDiscovery={"enabled": True, "directory": None})  # as reused values
    mounts = {m["mountPath"]: m["name"] for m in pod_of(objects)["containers"][0]["volumeMounts"]}
    volume = mounts[os.path.dirname(variables(objects)["DEVHERD_FEATURES_FILE"])]
    assert host_paths(objects)[volume] == "/etc/kubernetes/node-feature-discovery/features.d"
