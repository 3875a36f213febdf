"""The user's credentials, on their way to a submitted job's processes.

Ray keeps a job's `env_vars` in its record, serves them to anyone who asks for the job, and puts them on workers'
command lines. So credentials go as an upload instead: Ray holds that in memory and has no route that serves it.
"""

import json
import os

from pain_cluster.errors import refusing

_VARIABLES = (
    "HF_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",  # so that a gateway's key goes to the gateway
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
# A node's own would be taken to belong to the user's keys. botocore reads an empty one as unset.
_WITH_KEYS = ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CREDENTIAL_EXPIRATION")


def gather(secrets: bool, store: bool) -> dict[str, str]:
    """As variables, wherever the user keeps them. AWS's files are read only if the job writes to a `store`."""
    found: dict[str, str | None] = {"AWS_EC2_METADATA_DISABLED": os.environ.get("AWS_EC2_METADATA_DISABLED")}
    if store:
        from pain_cluster.results.store_client import SUBMITTED, store_settings

        found[SUBMITTED] = json.dumps(store_settings())
    if secrets:
        from huggingface_hub import get_token

        found |= {name: os.environ.get(name) for name in _VARIABLES} | {"HF_TOKEN": get_token()}
        if store:
            found |= _aws_keys()
    blank = dict.fromkeys(_WITH_KEYS, "") if found.get("AWS_ACCESS_KEY_ID") else {}
    return blank | {name: value for name, value in found.items() if value}


def _aws_keys() -> dict[str, str | None]:
    from botocore.exceptions import BotoCoreError, ClientError

    from pain_cluster.results.store_client import aws_session

    with refusing("Can't read your AWS credentials", BotoCoreError, ClientError, RuntimeError, ValueError, OSError):
        if not (credentials := aws_session().get_credentials()):
            return {}
        keys = credentials.get_frozen_credentials()
    return {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_SESSION_TOKEN": keys.token,
    }
