"""What reads devherd's stdout, as a container runtime does. It can be made to stall."""

import contextlib
import json
import os
import threading


class Collector:
    def __init__(self, path):
        self._reader, self.writer = os.pipe()
        self._path = path
        self._lines = []
        self._reading = threading.Lock()
        path.touch()
        self._thread = threading.Thread(target=self._copy)
        self._thread.start()

    def take_records(self):
        """Those since the last call. Any line that is not JSON fails."""
        return [json.loads(self._lines.pop(0)) for _ in range(len(self._lines))]

    @contextlib.contextmanager
    def stalled(self):
        with self._reading:
            yield

    def close(self):
        os.close(self.writer)
        self._thread.join()

    def _copy(self):
        with open(self._reader, "rb") as pipe, self._path.open("ab", buffering=0) as file:
            for line in pipe:
                with self._reading:
                    file.write(line)
                    self._lines.append(line)
