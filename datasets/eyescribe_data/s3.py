"""The connection to an S3 store.

pyarrow moves the data, and boto3 does what pyarrow cannot. Left alone, each would find its own
endpoint and certificates, so boto3 reads the settings once and pyarrow is given them.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from errno import EIO, ENOENT
from functools import cache, cached_property
from typing import Any

from pyarrow import fs

from eyescribe_data.errors import InputError

ATTEMPTS, FIRST_PAUSE_S = 12, 0.025
"""The pauses double, pyarrow's too, so these outlast 100 s without the store."""
WRITE_ATTEMPTS = 9
TIMEOUT_S = 10
CONFLICT_PAUSE_S = 0.05


def endpoint() -> str | None:
    """The address of the store, from the environment or the AWS profile. None is Amazon's."""
    return _endpoint(_session())


def _session() -> Any:
    from botocore.exceptions import BotoCoreError  # local storage need not import the SDK
    from botocore.session import get_session

    try:
        (session := get_session()).get_scoped_config()
    except BotoCoreError as error:
        raise InputError(f"{error}. Check AWS_PROFILE and AWS_CONFIG_FILE.") from None
    return session


def _endpoint(session: Any) -> str | None:
    from botocore.configprovider import ConfiguredEndpointProvider

    profile = session.get_scoped_config()
    return ConfiguredEndpointProvider(session.full_config, profile, "s3").provide() or None


def _region(session: Any) -> str | None:
    # boto3 knows only AWS_DEFAULT_REGION, where the other AWS tools read this first.
    return os.environ.get("AWS_REGION") or session.get_config_variable("region")


class Bucket(fs.S3FileSystem):
    """An S3 bucket's filesystem. It is pickled as its name alone, and so without keys.

    pyarrow's own pickle would lose the retries, and Ray Tune would store its keys in the bucket.
    """

    def __init__(self, name: str) -> None:
        from botocore.credentials import RefreshableCredentials

        session, keys = _session(), {}
        found, address = session.get_credentials(), _endpoint(session)
        if found and not isinstance(found, RefreshableCredentials):  # pyarrow renews a role's
            keys = {"access_key": found.access_key, "secret_key": found.secret_key}
            keys["session_token"] = found.token
        super().__init__(
            endpoint_override=address,
            region=_region(session) or ("us-east-1" if address else fs.resolve_s3_region(name)),
            tls_ca_file_path=_certificates(session),
            connect_timeout=TIMEOUT_S,
            request_timeout=6 * TIMEOUT_S,
            # The "standard" strategy has a quota of retries, which parallel reads use up at once.
            retry_strategy=fs.AwsDefaultS3RetryStrategy(ATTEMPTS),
            **keys,
        )
        self.name = name

    def __reduce__(self) -> tuple[Callable[[str], "Bucket"], tuple[str]]:
        return filesystem_of, (self.name,)

    @cached_property
    def _reader(self) -> Any:
        return _client(attempts=1)  # the SDK would not repeat a reply that breaks off

    def read(self, key: str) -> bytes:
        """A whole object in one request, so it is of one version even while it is replaced.

        pyarrow asks for the size first, and then cuts or pads a newer version to fit.
        """
        from botocore.exceptions import BotoCoreError, ClientError

        for attempt in range(ATTEMPTS + 1):
            if attempt:
                time.sleep(FIRST_PAUSE_S * 2 ** (attempt - 1))
            try:
                return self._reader.get_object(Bucket=self.name, Key=key)["Body"].read()
            except ClientError as error:
                cause, status = str(error), error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status == 404:
                    raise FileNotFoundError(ENOENT, f"There is no s3://{self.name}/{key}") from None
                if status < 500 and status not in (408, 429):
                    break
            except BotoCoreError as error:
                cause = str(error)
        raise OSError(EIO, f"Cannot read s3://{self.name}/{key}. {cause}")


@cache
def filesystem_of(bucket: str) -> Bucket:
    return Bucket(bucket)


def _certificates(session: Any) -> str | None:
    return session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")


@cache
def require_folder(bucket: str, folder: str) -> None:
    """Says at once what pyarrow would say after all its attempts, and in the SDK's codes.

    It asks for nothing outside `folder`, since a site's keys may be good for no more.
    """
    from botocore import exceptions

    where = endpoint() or "Amazon S3"
    try:
        _client(attempts=2).list_objects_v2(Bucket=bucket, Prefix=f"{folder}/", MaxKeys=1)
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise InputError(
            f"There are no credentials for {where}. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        ) from None
    except exceptions.ClientError as error:
        code = error.response["Error"]["Code"]
        if code == "NoSuchBucket":
            raise InputError(
                f"{where} has no bucket {bucket}. Create it, or check EYESCRIBE_STORAGE."
            ) from None
        raise InputError(
            f"{where} refuses the bucket {bucket} ({code}). Check AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION."
        ) from None
    except exceptions.SSLError:
        raise InputError(
            f"The certificate of {where} is not trusted. Name the file of your site's "
            "certificate authority in AWS_CA_BUNDLE."
        ) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise InputError(
            f"Cannot reach the bucket {bucket} at {where} ({type(error).__name__}). "
            "Check AWS_ENDPOINT_URL and EYESCRIBE_STORAGE."
        ) from None


def create_object(bucket: str, key: str, content: bytes) -> bool:
    """Create an object unless it exists.

    False if another writer made it. Each writer's content must be its own.
    """
    from botocore.exceptions import ClientError

    client = _client(WRITE_ATTEMPTS)
    for attempt in range(WRITE_ATTEMPTS):
        try:
            client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            return True
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status not in (409, 412):
                raise
        if status == 412:
            # If the reply to our write was lost, the SDK's second try met our own object.
            with suppress(FileNotFoundError):
                return filesystem_of(bucket).read(key) == content
        time.sleep(CONFLICT_PAUSE_S * 2**attempt)  # another write is under way, and may yet fail
    raise InputError(f"s3://{bucket}/{key} is being written by others. Try again.")


def _client(attempts: int) -> Any:
    from botocore.config import Config

    session = _session()
    config = Config(connect_timeout=TIMEOUT_S, retries={"total_max_attempts": attempts})
    return session.create_client(
        "s3", _region(session), endpoint_url=_endpoint(session), config=config
    )


def erase_old_versions(bucket: str, folder: str, probe: str) -> None:
    """Deletes the replaced and deleted files that a versioned bucket keeps below `folder`.

    `probe` is a file that was just written. It tells whether versions are kept, to keys that may
    not list them.
    """
    from botocore.exceptions import ClientError

    client = _client(WRITE_ATTEMPTS)
    try:
        pages = client.get_paginator("list_object_versions")
        pages = [*pages.paginate(Bucket=bucket, Prefix=f"{folder}/")]
        old = [one for page in pages for one in page.get("Versions", ()) if not one["IsLatest"]]
        # The markers go last, or a deleted file would come back. Their names may be a patient's.
        for one in old + [marker for page in pages for marker in page.get("DeleteMarkers", ())]:
            client.delete_object(Bucket=bucket, Key=one["Key"], VersionId=one["VersionId"])
    except ClientError as error:
        if client.head_object(Bucket=bucket, Key=probe).get("VersionId"):
            raise InputError(
                f"It is not erased yet: the bucket {bucket} keeps old versions of the files in "
                f"{folder}/, and refuses to delete them ({error.response['Error']['Code']}). Allow "
                "these keys ListBucketVersions and DeleteObjectVersion, and run `eyescribe dataset "
                "withdraw` or `eyescribe pilot withdraw` again, or have those versions deleted."
            ) from None
