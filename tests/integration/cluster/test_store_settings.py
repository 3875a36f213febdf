"""A job and a writer send the requests that plain boto3 would send from the user's machine. None is really sent."""

import os
import pickle
import re
import uuid
from contextlib import contextmanager
from functools import cache
from unittest import mock

import boto3
import pytest
from botocore.loaders import create_loader

from actors.submit.credentials import gather
from pain_cluster.errors import Refusal
from pain_cluster.results.bucket import Bucket

URL = "s3://runs/run"
KEYS = {"AWS_ACCESS_KEY_ID": "user", "AWS_SECRET_ACCESS_KEY": "secret"}
VPC = "https://bucket.vpce-0a1b.s3.eu-west-1.vpce.amazonaws.com"
SERVICES = "services = mine\n[services mine]\ns3 =\n  endpoint_url = https://services.invalid"
USERS = {
    "nothing": ("", {}),
    "profile": ("[profile lab]\nregion = here\nendpoint_url = https://lab.invalid:9000", {"AWS_PROFILE": "lab"}),
    "vpc": (f"region = eu-west-1\nendpoint_url = {VPC}", {}),
    "vpc variable": ("region = eu-west-1", {"AWS_ENDPOINT_URL_S3": VPC, "AWS_ENDPOINT_URL": "https://all.invalid"}),
    "services": (f"endpoint_url = https://profile.invalid\n{SERVICES}", {}),
    "variable over services": (SERVICES, {"AWS_ENDPOINT_URL": "https://all.invalid"}),
    "ignored endpoint": ("ignore_configured_endpoint_urls = true", {"AWS_ENDPOINT_URL": "https://all.invalid"}),
    "checksums": (
        "request_checksum_calculation = when_required",
        {"AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required"},
    ),
    "virtual hosts": ("endpoint_url = https://lab.invalid\ns3 =\n  addressing_style = virtual", {}),
    "fips": ("region = us-west-2\nuse_fips_endpoint = true", {"AWS_USE_DUALSTACK_ENDPOINT": "true"}),
    "dual-stack": ("region = us-west-2\ns3 =\n  use_dualstack_endpoint = true", {}),
    "accelerated": ("s3 =\n  use_accelerate_endpoint = true\n  payload_signing_enabled = true", {}),
    "old signatures": ("s3 =\n  signature_version = s3", {}),
    "defaults mode": ("region = us-east-1\ndefaults_mode = standard", {}),
}
HEAD = (
    "region = ap-south-1\nendpoint_url = https://head.invalid\nresponse_checksum_validation = when_required\n"
    "defaults_mode = in-region\ns3 =\n  addressing_style = path\n  use_dualstack_endpoint = true\n"
    "  signature_version = s3",
    {
        "AWS_ACCESS_KEY_ID": "head",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_SECURITY_TOKEN": "heads-token",
        "AWS_REGION": "sa-east-1",
        "AWS_ENDPOINT_URL_S3": "https://head-s3.invalid",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
        "AWS_S3_US_EAST_1_REGIONAL_ENDPOINT": "regional",
    },
)
BARE_HEAD = ("", {name: value for name, value in HEAD[1].items() if "KEY" in name or "TOKEN" in name})

one_loader = cache(create_loader)  # each session would parse botocore's large data files again


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr("botocore.session.create_loader", one_loader)

    @contextmanager
    def with_only(profile, variables):
        config = tmp_path / uuid.uuid4().hex
        config.write_text(f"[default]\n{profile}\n")
        own = {
            "AWS_CONFIG_FILE": str(config),
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        with mock.patch.dict(os.environ, others | own | variables, clear=True):
            yield

    return with_only


class Held(Exception):
    pass


def requests_of(client):
    """Who signs a write and a read, and all else about them but the time."""

    def hold(request, **_):
        raise Held(request)

    client.meta.events.register("before-send", hold)
    signers, requests = set(), []
    for call, more in ((client.put_object, {"Body": b"shard"}), (client.get_object, {})):
        with pytest.raises(Held) as held:
            call(Bucket="runs", Key="run/shard", **more)
        (request,) = held.value.args
        headers = {name.lower(): value for name, value in request.headers.items()}
        key, scope = re.search(rb"(user|head)(?:/\d+/([^,]+))?", headers["authorization"]).groups()
        signers.add((key.decode(), headers.pop("x-amz-security-token", None)))
        requests.append((request.url, scope, sorted(headers), headers.get("x-amz-content-sha256")))
    return signers, requests


@pytest.mark.parametrize("user", USERS)
def test_a_job_and_a_writer_reach_the_store_as_the_users_machine_does(machine, user):
    profile, variables = USERS[user]
    with machine(profile, variables | KEYS):
        signers, requests = requests_of(boto3.Session().client("s3"))
        assert signers == {("user", None)}
        assert requests_of(Bucket(URL).client) == (signers, requests)
        with_keys, without, bucket = gather(True, True), gather(False, True), pickle.dumps(Bucket(URL))
    with machine(BARE_HEAD[0], BARE_HEAD[1] | without):
        assert requests_of(Bucket(URL).client) == ({("head", b"heads-token")}, requests)
    with machine(HEAD[0], HEAD[1] | with_keys):
        assert requests_of(Bucket(URL).client) == (signers, requests)
    with machine(*HEAD):
        assert requests_of(pickle.loads(bucket).client) == (signers, requests)


def test_aws_region_comes_before_the_other_ways_to_name_a_region(machine):
    with machine("region = us-west-1", KEYS | {"AWS_REGION": "eu-north-1", "AWS_DEFAULT_REGION": "us-west-2"}):
        here, sent = requests_of(Bucket(URL).client), gather(True, True)
    assert here[1][0][:2] == ("https://runs.s3.eu-north-1.amazonaws.com/run/shard", b"eu-north-1/s3/aws4_request")
    with machine(HEAD[0], HEAD[1] | sent):
        assert requests_of(Bucket(URL).client) == here


@pytest.mark.parametrize(
    ("profile", "variables", "message"),
    [
        ("", {"AWS_ENDPOINT_URL": "store.invalid"}, "AWS_ENDPOINT_URL is 'store.invalid'.*https://HOST"),
        ("", {"AWS_ENDPOINT_URL_S3": "localhost:9000"}, "AWS_ENDPOINT_URL_S3 is 'localhost:9000'"),
        ("endpoint_url = 127.0.0.1:9000", {}, "endpoint_url of your AWS profile is '127.0.0.1:9000'"),
        ("", {"AWS_ENDPOINT_URL": "http://"}, "Invalid endpoint"),
        ("", {"AWS_ENDPOINT_URL": "http://127.0.0.1:port"}, "Port"),
        ("", {"AWS_REGION": "eu west"}, "eu west"),
        ("", {"AWS_PROFILE": "absent"}, "absent"),
        ("", {"AWS_MAX_ATTEMPTS": "many"}, "many"),
        ("services = absent", {}, "absent"),
        ("request_checksum_calculation = never", {}, "never"),
        ("s3 = path", {}, "AWS variables and files"),
    ],
)
def test_a_bad_setting_is_refused_here_and_before_a_job_is_sent(machine, profile, variables, message):
    with machine(profile, KEYS | variables):
        with pytest.raises(Refusal, match=message):
            requests_of(Bucket(URL).client)
        with pytest.raises(Refusal, match=message):
            gather(False, True)


def test_expired_keys_are_refused(machine):
    with machine("endpoint_url = http://127.0.0.1:9", KEYS | {"AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00Z"}):
        with pytest.raises(Refusal, match="expired"):
            Bucket(URL).names()
        with pytest.raises(Refusal, match="expired"):
            gather(True, True)
