"""S3 buckets, found through the usual AWS variables."""

import os
from functools import cache
from typing import Any

from pyarrow import fs

from eyescribe_data.errors import InputError

ATTEMPTS = 9
"""With the SDK's growing pauses, these outlast a store's restart."""
TIMEOUT_S = 10


def endpoint() -> str | None:
    """None means Amazon's."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


@cache
def filesystem_of(bucket: str) -> fs.FileSystem:
    """It holds its endpoint, and so keeps it when Ray sends it to another process."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint(),
        region=region or ("us-east-1" if endpoint() else fs.resolve_s3_region(bucket)),
        connect_timeout=TIMEOUT_S,
        request_timeout=6 * TIMEOUT_S,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
    )


@cache
def require_bucket(bucket: str) -> None:
    """Says at once what pyarrow would say after all its attempts, and in the SDK's codes."""
    from botocore import exceptions

    where = endpoint() or "Amazon S3"
    try:
        _client(attempts=2).list_objects_v2(Bucket=bucket, MaxKeys=1)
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
    except (exceptions.BotoCoreError, ValueError) as error:
        raise InputError(
            f"Cannot reach the bucket {bucket} at {where} ({type(error).__name__}). "
            "Check AWS_ENDPOINT_URL and EYESCRIBE_STORAGE."
        ) from None


def create_object(bucket: str, key: str, content: bytes) -> bool:
    """False if it exists. Of several writers at once, the store lets one succeed."""
    from botocore.exceptions import ClientError

    try:
        _client(ATTEMPTS).put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (409, 412):
            raise
        return False
    return True


def _client(attempts: int) -> Any:
    import boto3  # a fifth of a second, which local storage need not spend
    from botocore.config import Config

    config = Config(connect_timeout=TIMEOUT_S, retries={"total_max_attempts": attempts})
    return boto3.Session().client("s3", endpoint_url=endpoint(), config=config)
