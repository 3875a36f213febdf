"""The certificates by which the user trusts their object store, on their way to a submitted job."""

import zipfile
from pathlib import Path

from botocore.httpsession import get_cert_path

from pain_cluster.errors import refusing
from pain_cluster.results.store_client import ca_bundle

_NAME = "certificates.pem"


def add_to(archive: zipfile.ZipFile) -> None:
    if bundle := ca_bundle():
        archive.writestr(_NAME, _read(bundle))


def trusted(upload: Path) -> dict[str, str]:
    """The variable that adds them to the head's own: the user's may be only those of their network's proxy."""
    sent, joined = upload / _NAME, upload / f"all-{_NAME}"
    if not sent.exists():
        return {}
    joined.write_bytes(sent.read_bytes() + b"\n" + _read(ca_bundle() or get_cert_path(True)))
    return {"AWS_CA_BUNDLE": str(joined)}


def _read(bundle: str) -> bytes:
    with refusing(f"Can't read {bundle}, the certificates for the object store"):
        return Path(bundle).read_bytes()
