"""The user's credentials, on their way to a submitted job's processes.

Ray keeps a job's `env_vars` in its record, serves them to anyone who asks for the job, and puts them on workers'
command lines. So credentials go as an upload instead: Ray holds that in memory and has no route that serves it.
"""

import os

from pain_cluster.errors import Refusal

_VARIABLES = (
    "HF_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",  # so that a gateway's key goes to the gateway
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
# Not secret, but the nodes' own credentials are of no use at another store.
_STORE_VARIABLES = (
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED",
)


def gather(secrets: bool, store: bool) -> dict[str, str]:
    """As variables, wherever the user keeps them. AWS's files are read only if the job writes to a `store`."""
    found: dict[str, str | None] = {name: os.environ.get(name) for name in _STORE_VARIABLES}
    if secrets:
        from huggingface_hub import get_token

        found |= {name: os.environ.get(name) for name in _VARIABLES} | {"HF_TOKEN": get_token()}
        if store:
            found |= _aws_profile()
    return {name: value for name, value in found.items() if value}


def _aws_profile() -> dict[str, str | None]:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        session = boto3.Session()
        if not (credentials := session.get_credentials()):
            return {}
        keys, endpoint = credentials.get_frozen_credentials(), session.client("s3").meta.endpoint_url
    except (BotoCoreError, ClientError) as error:
        raise Refusal(f"Can't read your AWS credentials: {error}") from error
    return {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_SESSION_TOKEN": keys.token,
        "AWS_DEFAULT_REGION": session.region_name,
        "AWS_ENDPOINT_URL_S3": None if endpoint.endswith(".amazonaws.com") else endpoint,
    }
