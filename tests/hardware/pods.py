"""Pods on a machine where udevd can be slow."""

from tests.rigs.waiting import wait_until


def admit_with_link(kubelet, name, resource, link):
    """A pod whose host path has `link` in it. While udevd is late, the bare node is on offer."""

    def admitted():
        pod = kubelet.admit(name, resource)
        if link in pod.answer.devices[0].host_path:
            return pod
        kubelet.delete_pod(name)
        return None

    return wait_until(admitted, f"{resource} to be offered through {link}")
