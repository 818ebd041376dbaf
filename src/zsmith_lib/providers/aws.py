"""AWS credentials from the environment or a profile, and Signature Version 4."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence

from ..base.errors import MALFORMED, AuthError, ConfigError
from ..base.files import absolute_path, read_config_file
from ..base.jsondata import parse_json
from ..base.records import Record
from ..net.routes import split_url
from .key_command import KeyCommand

_AWS_PROFILE_NAME = r"[\w.+@-]+"
# Settings of a profile whose credentials only the AWS CLI can work out.
_INDIRECT_CREDENTIALS = ("role_arn", "sso_session", "sso_start_url", "login_session")


class AwsCredentials(Record):
    key_id: str
    secret: str
    session_token: str = ""


class AwsLogin(Record):
    """Where credentials come from. `forget` makes `get` fetch them anew."""

    get: Callable[[], AwsCredentials]
    source: str
    forget: Callable[[], object] | None = None


def aws_profile(name: str) -> dict[str, str]:
    """Return a profile's settings from AWS's two files. It is empty if they lack the profile."""
    import configparser

    settings: dict[str, str] = {}
    config_section = name if name == "default" else f"profile {name}"
    for variable, usual, section in (
        ("AWS_CONFIG_FILE", "~/.aws/config", config_section),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name),
    ):
        path = absolute_path(os.environ.get(variable) or usual)
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_config_file(path) or "")
        except configparser.Error:  # its message would quote a line, which may hold a key
            raise ConfigError(f"{path} cannot be read. Check it with `aws configure`.") from None
        if parser.has_section(section):
            settings.update(parser[section])
    return settings


def aws_login(profile_name: str) -> AwsLogin | None:
    """Find credentials: a named profile's, else the environment's, else the usual profile's."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    if not profile_name and variables.get("aws_access_key_id"):
        return _fixed_login(variables, "$AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
    name = profile_name or os.environ.get("AWS_PROFILE") or "default"
    profile = aws_profile(name)
    source = f"the AWS profile {name}"
    line = profile.get("credential_process")
    if profile.keys() & set(_INDIRECT_CREDENTIALS) and re.fullmatch(_AWS_PROFILE_NAME, name):
        line = f"aws configure export-credentials --format process --profile={name}"
    elif profile.get("aws_access_key_id"):
        return _fixed_login(profile, source)
    if line:
        command = KeyCommand(line, f"The command of {source}")
        return AwsLogin(lambda: _printed_credentials(command, source), source, command.forget)
    if name != "default":
        raise AuthError(f"There are no credentials in {source}. Run `aws configure`.")
    return None


def _fixed_login(settings: Mapping[str, str], source: str) -> AwsLogin:
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    credentials = _checked_credentials([settings.get(name, "") for name in names], source)
    return AwsLogin(lambda: credentials, source)


def _printed_credentials(command: KeyCommand, source: str) -> AwsCredentials:
    try:
        printed = parse_json(command.output())
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return _checked_credentials([printed.get(name) or "" for name in names], source)
    except MALFORMED:
        raise AuthError(f"The command of {source} must print credentials as JSON.") from None


def _checked_credentials(parts: list[str], source: str) -> AwsCredentials:
    credentials = AwsCredentials(*(part.strip() for part in parts))
    whole = "".join(credentials)
    is_plain = whole.isascii() and whole.isprintable()
    if not (credentials.key_id and credentials.secret and is_plain):
        raise AuthError(f"The key in {source} is incomplete or damaged. Copy it again.")
    return credentials


def signature_headers(
    credentials: AwsCredentials, region: str, service: str, url: str, body: Sequence[bytes]
) -> dict[str, str]:
    """Return the headers that sign a POST request, made now."""
    import hashlib
    import hmac
    from urllib.parse import quote

    address, target = split_url(url)
    path, _, query = target.partition("?")
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"x-amz-date": stamp}
    if credentials.session_token:
        headers["x-amz-security-token"] = credentials.session_token
    signed = {"host": str(address).partition("://")[2], **headers}  # in alphabetical order
    content = hashlib.sha256()
    for piece in body:
        content.update(piece)
    canonical_request = [
        "POST",
        quote(path, safe="/~"),
        "&".join(sorted(query.split("&"))),
        "".join(f"{name}:{value}\n" for name, value in signed.items()),
        ";".join(signed),
        content.hexdigest(),
    ]
    scope = f"{stamp[:8]}/{region}/{service}/aws4_request"
    key = f"AWS4{credentials.secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    request_digest = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
    text = f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{request_digest}"
    signature = hmac.digest(key, text.encode(), "sha256").hex()
    headers["Authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={credentials.key_id}/{scope}, "
        f"SignedHeaders={';'.join(signed)}, Signature={signature}"
    )
    return headers
