"""What travels with a request into vLLM, and the layout of the numbers that come back."""

from dataclasses import dataclass
from typing import Any

from pain_cluster.engines.request import MAX_WATCHED, Request

KEY = "pain_cluster"

# Our numbers ride back in vLLM's log-probability array, one row a token: it is copied off the device with the
# sampled token, without a sync.
READOUTS = slice(0, 3)
SETTLED = 3
WATCHED = slice(4, 4 + MAX_WATCHED)
NUCLEUS = slice(WATCHED.stop, None)
_NO_REQUEST = Request((), 0)


@dataclass(slots=True)
class RequestSettings:
    """Stands in for vLLM's `SamplingParams`, which take longer to make than all the rest of a request."""

    request: Request = _NO_REQUEST  # without its tokens, which vLLM has already
    prompt_length: int = 0
    sort_all: bool = False
    key: int = 0  # by which its reading is fetched
    # The model runner reads these itself.
    max_tokens: int = 1
    prompt_logprobs = prompt_logprob_start = prompt_logprob_token_ids = None


def settings_in(sampling_params: Any) -> RequestSettings:
    """vLLM's own warm-up requests carry none."""
    return sampling_params if isinstance(sampling_params, RequestSettings) else RequestSettings()
