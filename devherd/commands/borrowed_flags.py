"""Command lines that were written for the tools that we replace."""

import os

# They take klog's flags or glog's, which are accepted, and change nothing.
_KLOG_SWITCHES = {
    "add_dir_header",
    "alsologtostderr",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
}
_KLOG_OPTIONS = {
    "log_backtrace_at",
    "log-dir",
    "log_dir",
    "log_file",
    "log_link",
    "log_file_max_size",
    "logbuflevel",
    "stderrthreshold",
    "v",
    "vmodule",
}
# Go's flags take one dash as well as two.
_GO_FLAGS = {
    "config": "--config",
    "config-file": "--config",
    "resource-prefix": "--resource-prefix",
    "use-cdi": "--use-cdi",
}


def with_command(words: list[str]) -> list[str]:
    """Their manifests give options or nothing, and no command."""
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words = ["run", *words]
    if words[0] == "run":
        words = [*words, *os.environ.get("UDEV_MANAGER_ARGS", "").split()]
    return _without_klog(words) if words[0] in ("run", "check") else words


def _without_klog(words: list[str]) -> list[str]:
    kept = []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            kept.append(word)
        elif name in _GO_FLAGS:
            kept.append(f"{_GO_FLAGS[name]}{equals}{value}")
        elif name in _KLOG_OPTIONS and not equals:
            next(remaining, None)
        # The SR-IOV plugin's --log-level is glog's -v.
        elif name not in _KLOG_SWITCHES | _KLOG_OPTIONS and not (
            name == "log-level" and value.isdecimal()
        ):
            kept.append(word)
    return kept
