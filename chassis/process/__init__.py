"""The life of a process: start, logs, reports, watchdog, memory and shutdown."""
