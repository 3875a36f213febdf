"""A stand-in for a file system without flock."""

import errno
import fcntl
import os
import sys
from unittest import mock

import ray

from pain_cluster.results.folder import RunFolder

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


def flock_fails(code=errno.ENOSYS):
    return mock.patch.object(fcntl, "flock", side_effect=OSError(code, os.strerror(code)))


class WithoutFlock(RunFolder):
    def __setstate__(self, state):
        """In the writer's process."""
        vars(self).update(state)
        flock_fails().start()
