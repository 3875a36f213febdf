"""Which object store a command reaches and how, as a value that gives the same client on another machine."""

import json
import os
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from pain_cluster.errors import refusing, require

SUBMITTED = "PAIN_CLUSTER_STORE"  # in a submitted job, the settings of the machine that it came from
# By botocore's names. Credentials, proxies and trusted certificates belong to each machine.
_SETTINGS = (
    "region",
    "use_fips_endpoint",
    "use_dualstack_endpoint",
    "request_checksum_calculation",
    "response_checksum_validation",
    "auth_scheme_preference",
    "sigv4a_signing_region_set",
    "s3_disable_express_session_auth",
    "max_attempts",
)
# A value in place of a section gives an AttributeError.
_refusing = partial(refusing, "Can't use the AWS variables and files", BotoCoreError, ValueError, AttributeError)


def aws_session() -> Session:
    """This machine's. botocore doesn't read AWS_REGION, which AWS's other tools put before AWS_DEFAULT_REGION."""
    session = Session()
    session.set_config_variable("region", os.environ.get("AWS_REGION") or None)
    return session


def store_settings() -> dict[str, Any]:
    """Holds unset ones too, so that another machine's variables and files can't fill them in."""
    if SUBMITTED in os.environ:
        return json.loads(os.environ[SUBMITTED])
    with _refusing():
        session = aws_session()
        endpoint = _endpoint(session)
        # botocore checks the settings and completes the `s3` section. Unsigned, it looks for no credentials.
        client = session.create_client("s3", config=Config(signature_version=UNSIGNED))
        settings = {name: session.get_config_variable(name) for name in _SETTINGS}
        return settings | {"endpoint_url": endpoint, "s3": client.meta.config.s3 or {}}


def _endpoint(session: Session) -> str | None:
    """The one that the user named, if any. A client's own can't be told from one that it derived from the region."""
    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    named = {
        "AWS_ENDPOINT_URL_S3": os.environ.get("AWS_ENDPOINT_URL_S3"),
        "AWS_ENDPOINT_URL": os.environ.get("AWS_ENDPOINT_URL"),
        "The endpoint_url for s3 in your AWS profile's services": services.get("s3", {}).get("endpoint_url"),
        "The endpoint_url of your AWS profile": profile.get("endpoint_url"),
    }
    for source, url in named.items():
        if url:
            parts = urlsplit(url)
            require(
                parts.scheme in ("http", "https") and parts.port != 0,  # a port that is no number raises
                f"{source} is {url!r}, and must be of the form https://HOST or http://HOST:PORT.",
            )
            return url
    return None


def ca_bundle() -> str | None:
    """The file of certificates that this machine trusts in place of botocore's."""
    with _refusing():
        return Session().get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")


def store_client(settings: dict[str, Any]) -> Any:
    with _refusing():
        session = Session()
        # The service that issues this machine's credentials may be in another region than the store.
        session.register_component("credential_provider", aws_session().get_component("credential_provider"))
        for name, value in (settings | {"defaults_mode": "legacy"}).items():  # any other mode would change `s3` again
            session.get_component("config_store").set_config_variable(name, value)
        # botocore reads parts of this section straight from the profile.
        session.full_config["profiles"].setdefault(session.profile or "default", {})["s3"] = settings["s3"]
        config = Config(connect_timeout=10, read_timeout=30, retries={"mode": "standard"})
        return boto3.Session(botocore_session=session).client("s3", config=config)
