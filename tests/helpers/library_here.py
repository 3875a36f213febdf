"""A `SteeredModel` whose engine is in the test's own process, which spares it an import of vLLM."""

import threading
from contextlib import ExitStack
from unittest import mock

from pain_cluster import SteeredModel
from pain_cluster.library import server, steered_model
from pain_cluster.library.process import EngineProcess


class _Here(EngineProcess):
    def __init__(self, spec, config, device, progress):
        self._quiet, self._one_call, self.server = True, threading.Lock(), server.EngineServer(ExitStack())
        with mock.patch.object(server, "use_compile_cache"):
            self.loaded = self.server.load(spec, config, device)

    def _call(self, bar, method, *arguments):
        return getattr(self.server, method)(*arguments)

    def close(self):
        self.server.engine.close()
        self.server.held.close()


def model_here(*arguments, **settings):
    with mock.patch.object(steered_model, "EngineProcess", _Here):
        return SteeredModel(*arguments, device="cpu", **{"max_length": 256} | settings)


def engine_in(model):
    return model._engine.server.engine
