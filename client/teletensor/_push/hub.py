"""Downloads from Hugging Face. Its client is imported on first use, since that is slow."""

import os
import re
import urllib.parse
from pathlib import Path

from ..spec.errors import ArgumentError, NotFoundError

SCHEME = "hf://"
# A name with one of these endings is taken for a file, and not for a folder or a repository.
FILE_ENDINGS = (".json", ".onnx", ".safetensors", ".zip")

# A slash ends the revision, except in the hub's own refs. Any other is written as %2F.
_match_address = re.compile(
    r"hf://(?:models/)?(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr/\d+|convert/[\w.-]+)|[^/]+))?(?:/(?P<path>.*?))?/*"
).fullmatch
_match_link = re.compile(
    r"(?:https?://)?(?:huggingface|hf)\.co/(?P<repository>[^/]+/[^/]+)"
    r"(?:/(?:blob|resolve|tree)/(?P<revision>[^/]+))?(?P<path>/.+)?/?"
).fullmatch
_HUB_VARIABLES = re.compile("HF_(ENDPOINT|HUB_OFFLINE)|SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY")


class Repository:
    """One revision of a model's repository."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self._revision = name, revision

    def download(self, file: str) -> Path | None:
        """The file in the hub's cache, or None if the repository lacks it."""
        import huggingface_hub
        from huggingface_hub import errors

        try:
            path = Path(huggingface_hub.hf_hub_download(self.name, file, revision=self._revision))
        except errors.HFValidationError:
            raise _bad_address(SCHEME + self.name) from None
        except Exception as error:
            # The hub's client lets through the errors of its HTTP library, of ssl and of the disk.
            if self._lacks(file, error):
                return None
            raise NotFoundError(f"cannot get {file} of {self.name}: {_advice(error)}") from None
        # The snapshot's folder is named after its commit. Asking for that from now on keeps a
        # branch that moves from giving files of two revisions.
        self._revision = path.parents[file.count("/")].name
        # For a folder that it has in its cache, the hub's client may give that folder.
        return path if path.is_file() else None

    def _lacks(self, file: str, error: BaseException) -> bool:
        from huggingface_hub import errors, try_to_load_from_cache

        if isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
            return False
        if isinstance(error, errors.LocalEntryNotFoundError):
            error = error.__cause__ or error
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 404:
            # A mirror may answer so without the hub's header that says what is missing.
            return True
        # While the hub is out of reach, the cache may still have a record that the file is absent.
        cached = try_to_load_from_cache(self.name, file, revision=self._revision)
        return not isinstance(cached, str | None)


def parse_address(address: str) -> tuple[Repository, str]:
    """The repository, and the path in it, which is empty for its root."""
    found = _match_address(address)
    if found is None:
        raise _bad_address(address)
    revision = found["revision"] and urllib.parse.unquote(found["revision"])
    return Repository(found["repository"], revision), found["path"] or ""


def suggested_address(text: str) -> str | None:
    """The address that a link to Hugging Face's site, or a bare OWNER/REPO, may stand for."""
    if link := _match_link(text.partition("?")[0]):
        revision = "" if link["revision"] in (None, "main") else f"@{link['revision']}"
        return f"{SCHEME}{link['repository']}{revision}{link['path'] or ''}"
    is_name = re.fullmatch(r"\w[\w-]*/[\w.-]+", text) and not text.endswith(FILE_ENDINGS)
    return SCHEME + text if is_name else None


def download_failure(error: BaseException) -> str:
    """The cause, with the variables that shape the hub's connection, which its errors leave out."""
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    if isinstance(error, errors.HfHubHTTPError):
        return f"Hugging Face answers with status {error.response.status_code}"
    # A proxy's URL may hold a password.
    detail = re.sub(r"://\S*@", "://", " ".join(str(error).split())) or type(error).__name__
    cause = f"the download from Hugging Face failed: {detail}"
    names = sorted(name for name in os.environ if _HUB_VARIABLES.fullmatch(name.upper()))
    if names := [name for name in names if os.environ[name]]:
        cause += f" (with {', '.join(names)} set)"
    if "CERTIFICATE_VERIFY_FAILED" in detail and {"SSL_CERT_FILE", "SSL_CERT_DIR"} & set(names):
        cause += (
            "; SSL_CERT_FILE and SSL_CERT_DIR replace the CAs for every host, so give the CA of a "
            "teletensor server as --ca-file or TELETENSOR_CA_FILE"
        )
    return cause


def _advice(error: Exception) -> str:
    from huggingface_hub import errors

    cause = download_failure(error)
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{cause}; the repository has no such revision"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"{cause}; check the name, and set HF_TOKEN if the repository is private or gated"
    return cause


def _bad_address(address: str) -> ArgumentError:
    return ArgumentError(f"expected hf://OWNER/REPO[@REVISION][/PATH]; got {address[:200]!r}")
