"""moto's S3 server on loopback, as a stand-in for a real object store."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

import boto3
from moto.server import ThreadedMotoServer

SECRET = "fake-aws-secret-7c1e55d0"


@contextmanager
def store():
    """Has the bucket `runs`. Gives the variables that reach it, which are also set meanwhile."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "fake-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    try:
        with mock.patch.dict(os.environ, others | variables, clear=True):
            boto3.Session().client("s3").create_bucket(Bucket="runs")
            yield variables
    finally:
        server.stop()
