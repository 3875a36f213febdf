"""Keeps two launches from writing to one prefix of an object store."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from botocore.exceptions import ClientError

from pain_cluster.errors import Refusal, require
from pain_cluster.results.bucket import Bucket

_LOCK = ".lock"
_UNMET_CONDITIONS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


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
