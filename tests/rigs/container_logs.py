"""The links that a kubelet makes in /var/log/containers, one for each start of a container."""

import secrets


def note_start(service, pod, uid, container="main"):
    service.container_logs.mkdir(exist_ok=True)
    link = service.container_logs / f"{pod}_default_{container}-{secrets.token_hex(32)}.log"
    link.symlink_to(f"/var/log/pods/default_{pod}_{uid}/{container}/1.log")
