"""A bucket's endpoint, region and keys. Profiles, roles and their renewal are botocore's."""

import os
from typing import Any

from feedline.storage.retrying import Fault, RefusedError
from feedline.storage.threads import SingleFlight

# An account is set up again when one of these changes.
_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_SKIP_SIGNATURE",
    "AWS_REQUEST_PAYER",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
)

_accounts: dict[tuple[str | None, ...], Account] = {}
_setups = SingleFlight()
os.register_at_fork(after_in_child=_accounts.clear)  # botocore has locks and connections


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "on", "yes", "y", "requester")


class Account:
    def __init__(self) -> None:
        self.is_anonymous = _is_on("AWS_SKIP_SIGNATURE")
        self.pays = _is_on("AWS_REQUEST_PAYER")
        self.is_virtual_hosted = _is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
        self._token = os.environ.get("AWS_TOKEN")  # obstore's other name for it
        self._search, self._credentials = SingleFlight(), None
        profile = _session().get_scoped_config()
        self.endpoint: str | None = profile.get("endpoint_url")
        regions = *map(os.environ.get, ("AWS_REGION", "AWS_DEFAULT_REGION")), profile.get("region")
        self.region: str = next(filter(None, regions), "us-east-1")
        # Where buckets have said that they are, by endpoint and name.
        self.regions: dict[tuple[str | None, str], str] = {}

    def keys(self) -> Any:
        """Return keys that hold now: botocore renews a role's before they expire."""
        try:
            credentials = self._credentials or self._search.run(None, self._find_credentials)
            keys = credentials and credentials.get_frozen_credentials()
        except Fault, ImportError:
            raise
        except Exception as error:
            # Its words can quote what a credential_process printed.
            code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
            cause = f"botocore could not get credentials ({code or type(error).__name__})"
            raise Fault(cause, is_transient=True, kind=RefusedError) from None
        if keys is None:
            cause = "no credentials were found; for a public bucket, set AWS_SKIP_SIGNATURE=true"
            raise Fault(cause, kind=RefusedError)
        return keys._replace(token=self._token) if self._token and not keys.token else keys

    def _find_credentials(self) -> Any:
        self._credentials = found = self._credentials or _session().get_credentials()
        return found

    def forget_keys(self) -> None:
        """Another program may have written new ones into the profile."""
        self._credentials = None


def _session() -> Any:
    try:
        import botocore.exceptions
        import botocore.session
    except ImportError as error:
        raise ImportError("s3:// needs botocore: pip install 'feedline[cloud]'") from error
    session = botocore.session.Session()
    if endpoint := os.environ.get("AWS_METADATA_ENDPOINT"):
        session.set_config_variable("ec2_metadata_service_endpoint", endpoint)
    if "AWS_METADATA_SERVICE_NUM_ATTEMPTS" not in os.environ:
        session.set_config_variable("metadata_service_num_attempts", 3)
    try:
        session.get_scoped_config()
    except botocore.exceptions.ProfileNotFound:
        if session.profile and "AWS_ACCESS_KEY_ID" not in os.environ:
            raise Fault(f"there is no AWS profile named {session.profile!r}") from None
        # An empty name is the default's, and keys in the variables need no profile.
        profiles = session.full_config["profiles"]
        profiles[session.profile] = profiles.get(session.profile or "default", {})
    except botocore.exceptions.ConfigParseError as error:
        raise Fault(f"{error.kwargs['path']} is not a valid AWS profile file") from None
    return session


def account() -> Account:
    variables = tuple(map(os.environ.get, _VARIABLES))
    return _accounts.get(variables) or _setups.run(variables, _set_up, variables)


def _set_up(variables: tuple[str | None, ...]) -> Account:
    if (found := _accounts.get(variables)) is None:
        found = _accounts[variables] = Account()
    return found
