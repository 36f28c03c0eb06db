"""The Hugging Face Hub on loopback, as its documentation and huggingface_hub describe it.

    url = hub.publish("owner/name", {"data/a.parquet": b"..."})  # "hf://datasets/owner/name"

The `hub` fixture starts one and sets HF_ENDPOINT. Large files are redirected to `hub.cdn`, whose
`sent` lists the sizes of its replies.
"""

import dataclasses
import hashlib
import json
import os
import re
import time
import urllib.parse
from pathlib import Path

from support.servers import Server

_ROUTE = re.compile(
    r"/(?:api/(?:resolve-cache/)?)?datasets/([^/]+/[^/]+)"
    r"(?:/(revision|tree|resolve))?(?:/([^/]+))?(?:/(.*))?"
)
_IN_GIT = (".txt", ".csv", ".md", ".json", ".jsonl")


@dataclasses.dataclass
class Repository:
    """With a `token` it is private, or if `gated`, visible but for its files."""

    commits: dict = dataclasses.field(default_factory=dict)
    branches: dict = dataclasses.field(default_factory=dict)
    token: str | None = None
    gated: bool = False


def _hash(path, data):
    if path.endswith(_IN_GIT):
        return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    return hashlib.sha256(data).hexdigest()


def _entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": _hash(path, data)}
    if not path.endswith(_IN_GIT):
        entry["lfs"] = {"oid": entry["oid"], "size": len(data), "pointerSize": 130}
        entry["oid"] = hashlib.sha1(entry["oid"].encode()).hexdigest()
    return entry


def _refuse(request, status, code):
    request.reply(status, {"X-Error-Code": code}, b'{"error": "no"}')


class Hub(Server):
    """`faults` lists what befalls the next requests: None, or a status with its headers."""

    def __init__(self):
        self.repositories, self.renamed, self._blobs = {}, {}, {}
        self.faults, self.resolves = [], []
        self.page_size, self.lifetime, self.signature = 1000, 3600, "first"
        self.cdn = Server(self._send_blob)
        super().__init__()

    def __exit__(self, *_):
        self.cdn.__exit__()
        super().__exit__()

    def publish(self, name, files, revision="main"):
        """Point `revision` at a new commit of `files`: bytes by path, or a folder."""
        if isinstance(folder := files, Path):
            paths = (path for path in folder.rglob("*") if path.is_file())
            files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        repository, commit = self.repositories.setdefault(name, Repository()), os.urandom(20).hex()
        repository.commits[commit], repository.branches[revision] = dict(files), commit
        return f"hf://datasets/{name}"

    def answer(self, request):
        if self.faults and (fault := self.faults.pop(0)):
            return request.reply(*fault)
        if not (route := _ROUTE.fullmatch(request.path.partition("?")[0])):
            return request.reply(404)
        name, verb, revision, path = (urllib.parse.unquote(part or "") for part in route.groups())
        if name in self.renamed:
            return request.reply(307, {"Location": request.path.replace(name, self.renamed[name])})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or None
        repository = self.repositories.get(name)
        if repository is None or repository.token not in (None, token):
            if repository is None or not repository.gated:
                return _refuse(request, 404 if token else 401, "RepoNotFound")
            if verb == "resolve":
                return _refuse(request, 403 if token else 401, "GatedRepo")
        commit = repository.branches.get(revision or "main", revision)
        if (files := repository.commits.get(commit)) is None:
            return _refuse(request, 404, "RevisionNotFound")
        if verb == "tree":
            return self._send_tree(request, files, path)
        if "/resolve-cache/" in request.path:
            headers = {"ETag": f'"{_hash(path, files[path])}"', "X-Repo-Commit": commit}
            return request.send_file(files[path], headers)
        if verb == "resolve":
            return self._resolve(request, name, commit, files, path)
        request.reply(200, body=json.dumps({"id": name, "sha": commit}).encode())

    def _send_tree(self, request, files, folder):
        prefix, entries = folder and f"{folder}/", {}
        for path in sorted(path for path in files if path.startswith(prefix)):
            parts = path[len(prefix) :].split("/")
            depth = len(parts) if request.query.get("recursive", "").lower() == "true" else 1
            for each in (prefix + "/".join(parts[: end + 1]) for end in range(depth)):
                directory = {"type": "directory", "path": each, "size": 0, "oid": "0" * 40}
                entries[each] = _entry(path, files[path]) if each == path else directory
        if folder and not entries:
            return _refuse(request, 404, "EntryNotFound")
        end = (start := int(request.query.get("cursor", 0))) + self.page_size
        query = urllib.parse.urlencode(request.query | {"cursor": end})
        link = f'<{self.url}{request.path.partition("?")[0]}?{query}>; rel="next"'
        body = json.dumps(list(entries.values())[start:end]).encode()
        request.reply(200, {"Link": link if end < len(entries) else None}, body)

    def _resolve(self, request, name, commit, files, path):
        self.resolves.append(path)
        if path not in files:
            return _refuse(request, 404, "EntryNotFound")
        digest = _hash(path, files[path])
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{digest}"'}
        headers["X-Linked-Size"] = len(files[path])
        if path.endswith(_IN_GIT):
            place = f"/api/resolve-cache/datasets/{name}/{commit}/{urllib.parse.quote(path, '')}"
            return request.reply(307, headers | {"Location": place}, b"Redirecting")
        self._blobs[digest] = files[path]
        query = f"Expires={int(time.time() + self.lifetime)}&Signature={self.signature}"
        request.reply(302, headers | {"Location": f"{self.cdn.url}/{digest}?{query}"}, b"Found")

    def _send_blob(self, request):
        query, digest = request.query, request.path[1:].partition("?")[0]
        if query["Signature"] != self.signature or int(query["Expires"]) < time.time():
            return request.reply(403)
        request.send_file(self._blobs[digest], {"ETag": f'"cdn-{digest[:8]}"'})
