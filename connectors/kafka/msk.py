"""Tokens for Amazon MSK's IAM access control. This module needs the extra `msk`."""

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.credentials import CredentialProvider, Credentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.session import Session

from connectors.kafka.tokens import Token, TokenError


class MskSigner(CredentialProvider):
    """Signs tokens with the credentials that AWS's own library finds, such as a pod's role.

    It keeps one session. A new one would assume the role under another name, and a broker refuses
    a connection whose user changes.

    Parameters
    ----------
    region
        The cluster's AWS region.
    """

    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region
        self._aws = Session()

    def fetch_token(self) -> Token:
        """Sign a token, or raise `TokenError`. Signing is local, so each login gets its own."""
        try:
            text, _ = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(
                self._region, self
            )
        except (BotoCoreError, ClientError, OSError, ValueError) as error:
            raise TokenError(
                f"cannot sign in to AWS: {error}; give this process an IAM role, AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        return Token(text, lifetime=0)

    def load(self) -> Credentials:
        """The credentials for one signature. The session renews those of a role."""
        credentials = self._aws.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        frozen = credentials.get_frozen_credentials()
        return Credentials(frozen.access_key, frozen.secret_key, frozen.token)
