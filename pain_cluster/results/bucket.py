"""A prefix in an S3-style object store."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from pain_cluster.errors import refusing, require
from pain_cluster.files import write_bytes
from pain_cluster.results.store_client import store_client, store_settings


class Bucket:
    """The objects under `s3://BUCKET/PREFIX`. The usual AWS variables and files give the endpoint and credentials."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.name, _, self.prefix = self.url.removeprefix("s3://").partition("/")
        plain = all(part not in ("", ".", "..") for part in [self.name, *self.prefix.split("/")])
        require(url.startswith("s3://") and plain, f"{url} is neither a folder nor of the form s3://BUCKET/PREFIX.")
        self.settings, self.variables = store_settings(), _aws_variables()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "client"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The writer is started by the cluster, and so has the cluster's credentials in place of the launcher's."""
        vars(self).update(state)
        for name in _aws_variables().keys() - self.variables.keys():
            del os.environ[name]
        os.environ.update(self.variables)

    @cached_property
    def client(self) -> Any:
        return store_client(self.settings)

    def refusing(self, doing: str) -> AbstractContextManager[None]:
        """Expired keys give a RuntimeError."""
        return refusing(f"Can't {doing} {self.url}", BotoCoreError, ClientError, Boto3Error, RuntimeError)

    def key(self, name: str) -> dict[str, str]:
        return {"Bucket": self.name, "Key": f"{self.prefix}/{name}"}

    def put(self, name: str, file: Path) -> None:
        """On return the object is durable. It appears whole or not at all."""
        with self.refusing("write to"):
            self.client.upload_file(str(file), **self.key(name))

    def delete(self, name: str) -> None:
        with self.refusing("write to"):
            self.client.delete_object(**self.key(name))

    def names(self) -> list[str]:
        """Leaves out hidden names, so that none can lead out of the folder that it is copied to."""
        with self.refusing("read"):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=f"{self.prefix}/")
            names = [entry["Key"][len(self.prefix) + 1 :] for page in pages for entry in page.get("Contents", [])]
        return [name for name in names if all(part and not part.startswith(".") for part in name.split("/"))]

    def copy_to(self, folder: Path, wanted: Callable[[PurePosixPath], bool] = lambda name: True) -> None:
        def copy(name: str) -> None:
            write_bytes(folder / name, self.client.get_object(**self.key(name))["Body"].read())

        names = [name for name in self.names() if wanted(PurePosixPath(name))]
        with self.refusing("read"), ThreadPoolExecutor(8) as threads:
            list(threads.map(copy, names))


def _aws_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
