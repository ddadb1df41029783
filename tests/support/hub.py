"""A stand-in for Hugging Face on loopback, which the hub's own client downloads from."""

import contextlib
import hashlib
import http.server
import threading
import urllib.parse


@contextlib.contextmanager
def serving_hub(monkeypatch, cache):
    """Yields a dict to fill: for each ("OWNER/REPO", revision), the files' bytes by path."""
    from huggingface_hub import constants

    revisions = {}

    def commit_of(key):
        return hashlib.sha1(repr((key, revisions[key])).encode()).hexdigest()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path[1:].partition("/resolve/")
            revision, path = map(urllib.parse.unquote, rest.split("/", 1))
            known = [key for key in revisions if key[0] == repository]
            key = next((key for key in known if revision in (key[1], commit_of(key))), None)
            content = revisions.get(key, {}).get(path)
            self.send_response(404 if content is None else 200)
            if content is None:
                missing = "Entry" if key else "Revision" if known else "Repo"
                # Some mirrors leave this header out.
                if not repository.startswith("mirrored/"):
                    self.send_header("X-Error-Code", f"{missing}NotFound")
            else:
                self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            if key:
                self.send_header("X-Repo-Commit", commit_of(key))
            self.send_header("Content-Length", len(content or b""))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD() if "/resolve/" in self.path else b"")

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        # The hub's client reads its variables once, when it is imported.
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        try:
            yield revisions
        finally:
            hub.shutdown()
