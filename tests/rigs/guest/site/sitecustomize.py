"""On a busy machine the emulated guest stands still for longer than the watchdog allows."""

from chassis.process import watchdog

watchdog.TIMEOUT = 120
