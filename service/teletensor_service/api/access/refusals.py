"""The errors for what a caller's role does not permit."""

from teletensor.spec.errors import AuthError


def not_an_admin(owner: str, action: str) -> AuthError:
    return AuthError(
        f"only an admin may {action}, and {owner} is not one; the server's flag --admin names them",
        "forbidden",
    )


def not_own_session() -> AuthError:
    return AuthError(
        "this server cannot tell its callers apart, so each may stop only the session that "
        "its X-Session-Id names",
        "forbidden",
    )
