"""What travels with a request into vLLM, and the layout of the numbers that come back."""

from typing import Any, NamedTuple

from pain_cluster.engines.request import MAX_WATCHED, Request

KEY = "pain_cluster"

# Our numbers ride back in vLLM's log-probability array, one row a token: it is copied off the device with the
# sampled token, without a sync, and is dropped along with a token that the scheduler discards.
READOUTS = slice(0, 3)
SETTLED = 3
WATCHED = slice(4, 4 + MAX_WATCHED)
NUCLEUS = slice(WATCHED.stop, None)


class RequestSettings(NamedTuple):
    request: Request = Request((), 0)  # without its tokens, which vLLM has already
    prompt_length: int = 0
    sort_all: bool = False
    key: int = 0  # by which its reading is fetched


def settings_in(sampling_params: Any) -> RequestSettings:
    """vLLM's own warm-up requests carry none."""
    extra = sampling_params.extra_args if sampling_params else None
    return extra[KEY] if extra and KEY in extra else RequestSettings()
