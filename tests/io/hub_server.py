"""A small stand-in for the Hugging Face hub on the loopback address, for the real client to talk to."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
import urllib.parse


def commit_of(revision):
    return hashlib.sha1(revision.encode()).hexdigest()


@contextlib.contextmanager
def serving(repository, revisions):
    """Yields the address and the list of requested paths. `revisions` maps each branch to its files' contents."""
    commits, requested = {commit_of(name): files for name, files in revisions.items()}, []

    def answer(path):
        """Returns the status, the headers and the body."""
        if found := re.fullmatch(f"/api/models/{repository}(?:/revision/(.+))?", path):
            if (commit := found[1] if found[1] in commits else commit_of(found[1] or "main")) not in commits:
                return 404, {"X-Error-Code": "RevisionNotFound"}, b""
            siblings = [{"rfilename": name} for name in commits[commit]]
            return 200, {}, json.dumps({"id": repository, "sha": commit, "siblings": siblings}).encode()
        if found := re.fullmatch(f"/api/models/{repository}/tree/(\\w+)", path):
            entries = commits[found[1]].items()
            tree = [{"type": "file", "path": name, "size": len(data), "oid": etag(data)} for name, data in entries]
            return 200, {}, json.dumps(tree).encode()
        if found := re.fullmatch(f"/{repository}/resolve/(\\w+)/(.+)", path):
            commit = found[1] if found[1] in commits else commit_of(found[1])
            return 200, {"ETag": etag(commits[commit][found[2]]), "X-Repo-Commit": commit}, commits[commit][found[2]]
        return 404, {"X-Error-Code": "RepoNotFound"}, b""

    def etag(content):
        return hashlib.sha1(content).hexdigest()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(path := urllib.parse.unquote(urllib.parse.urlsplit(self.path).path))
            status, headers, body = answer(path)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested
        finally:
            server.shutdown()
