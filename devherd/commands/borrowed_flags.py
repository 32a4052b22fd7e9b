"""Command lines that were written for the tools that we replace."""

import os

# udev-manager takes klog's flags. They are accepted, and change nothing.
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
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "v",
    "vmodule",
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
        name, has_value, _ = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in _KLOG_SWITCHES | _KLOG_OPTIONS:
            # Go's flags take one dash as well as two.
            kept.append(f"-{word}" if name == "config" and word[:2] == "-c" else word)
        elif name in _KLOG_OPTIONS and not has_value:
            next(remaining, None)
    return kept
