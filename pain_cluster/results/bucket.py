"""A prefix in an S3-style object store, and a lock on it."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pain_cluster.errors import Refusal, require
from pain_cluster.files import write_bytes

_LOCK = ".lock"
_UNMET_CONDITIONS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    """The objects under `s3://BUCKET/PREFIX`. The usual AWS variables and files give the endpoint and credentials."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.name, _, self.prefix = self.url.removeprefix("s3://").partition("/")
        plain = all(part not in ("", ".", "..") for part in [self.name, *self.prefix.split("/")])
        require(url.startswith("s3://") and plain, f"{url} is neither a folder nor of the form s3://BUCKET/PREFIX.")
        self.variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "client"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The writer is started by the cluster, and so lacks the launcher's environment."""
        vars(self).update(state)
        os.environ.update(self.variables)

    @cached_property
    def client(self) -> Any:
        config = Config(connect_timeout=10, read_timeout=30, retries={"mode": "standard"})
        return boto3.Session().client("s3", config=config)

    @contextmanager
    def refusing(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
            raise Refusal(f"Can't {doing} {self.url}: {str(error).rstrip('.')}.") from error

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


class _Holder(NamedTuple):
    owner: str
    tag: str
    age: float  # in seconds, by the store's own clock


class BucketLock:
    """An object that its holder rewrites all the time, with conditional writes. One left unchanged is free again."""

    def __init__(self, bucket: Bucket, stale_seconds: float = 60) -> None:
        self.bucket, self.stale_seconds, self.owner = bucket, stale_seconds, uuid.uuid4().hex

    @contextmanager
    def held(self, say: Callable[[str], None]) -> Iterator[None]:
        self._acquire(say)
        released = threading.Event()
        renewing = threading.Thread(target=self._renew, args=(released,), daemon=True)
        renewing.start()
        try:
            yield
        finally:
            released.set()
            renewing.join()
            with suppress(Refusal):  # it goes stale by itself
                self.require_held()
                self.bucket.delete(_LOCK)

    def require_held(self) -> None:
        holder = self._holder()
        require(holder and holder.owner == self.owner, f"Another launch has taken over {self.bucket.url}.")

    def _acquire(self, say: Callable[[str], None]) -> None:
        url = self.bucket.url
        taken = f"Another launch is writing to {url}. Wait for it, or choose another out=."
        first = holder = self._holder()
        if first and first.age < self.stale_seconds:
            say(f"{url} is locked. Waiting up to {self.stale_seconds:g} s to see whether that launch is alive...")
        while first and holder and holder.age < self.stale_seconds:
            require(holder.tag == first.tag, taken)
            time.sleep(self.stale_seconds / 30)
            holder = self._holder()
        require(self._write(IfMatch=holder.tag) if holder else self._write(IfNoneMatch="*"), taken)
        if self._write(IfNoneMatch="*"):
            self.bucket.delete(_LOCK)
            raise Refusal(f"The store of {url} ignores conditional writes, so it can't keep two launches apart.")

    def _renew(self, released: threading.Event) -> None:
        while not released.wait(self.stale_seconds / 12):
            with suppress(Refusal):  # the store may be back before the lock is stale
                holder = self._holder()
                if not holder or holder.owner != self.owner:
                    return
                self._write(IfMatch=holder.tag)

    def _holder(self) -> _Holder | None:
        with self.bucket.refusing("read"):
            try:
                reply = self.bucket.client.get_object(**self.bucket.key(_LOCK))
            except self.bucket.client.exceptions.NoSuchKey:
                return None
            now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
            owner = reply["Body"].read().decode(errors="replace").partition(" ")[0]
            return _Holder(owner, reply["ETag"], (now - reply["LastModified"]).total_seconds())

    def _write(self, **condition: str) -> bool:
        with self.bucket.refusing("write to"):
            try:
                body = f"{self.owner} {uuid.uuid4().hex}".encode()  # new each time, since the tag is its hash
                self.bucket.client.put_object(Body=body, **self.bucket.key(_LOCK), **condition)
            except ClientError as error:
                if error.response["Error"]["Code"] in _UNMET_CONDITIONS:
                    return False
                raise
        return True
