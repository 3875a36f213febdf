"""The loss of Ray's head. `test_vanishing_machines.py` kills a real raylet."""

import socket
import threading

from ray_nodes import free_port

from actors import watchdog


def test_a_head_that_does_not_answer_is_reported_and_the_command_is_left_running(monkeypatch):
    monkeypatch.setattr(watchdog, "_LOOK_SECONDS", 0.01)
    head, said, closed = f"127.0.0.1:{free_port()}", [], threading.Event()

    def say(text):
        said.append(text)
        closed.set()

    ours, raylets = socket.socketpair()
    with raylets:
        watchdog._watch(ours, head, say, closed)
    (message,) = said
    assert message.startswith(f"Ray's head at {head} doesn't answer.")
