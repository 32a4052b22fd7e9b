"""Removing a folder from under a devherd that runs."""

import errno
import os
import shutil

from tests.rigs.waiting import wait_until


def remove_folder(folder):
    """devherd may add or remove a file in it meanwhile, and may make it again at once."""

    def removed():
        try:
            shutil.rmtree(folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise
            return False
        return True

    os.stat(folder)  # One that was never there is the test's mistake.
    wait_until(removed, f"{folder} to be removed")
