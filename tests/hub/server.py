"""A Hub on the loopback interface: as much of the protocol as huggingface_hub needs, and ways to make it fail."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "the-token-of-the-tests"


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    def add_commit(self, files):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = {**self.files, **files}
        self.refs["main"] = sha
        return sha

    @property
    def files(self):
        return self.commits.get(self.refs.get("main"), {})


class ResponseError(Exception):
    """An error response. The arguments are the HTTP status and the Hub's error code."""


class Hub(ThreadingHTTPServer):
    """The mock server. Tests inject failures through three attributes.

    `download_failures[file]` lists "truncated" or "corrupted" for the next downloads of `file`.
    `download_callbacks[file]` is called on the next download of `file`.
    `error_responses[pattern]` lists (status, headers) for the next requests whose "METHOD path" matches `pattern`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.blobs = {}
        self.requests = []
        self.download_failures = {}
        self.download_callbacks = {}
        self.error_responses = {}

    def host(self, name, files, **options):
        self.repos[name] = Repo(**options)
        return self.repos[name].add_commit(files)

    def count_downloads(self, file):
        return sum(method == "GET" and path.endswith(file) for method, path in self.requests)


class Handler(BaseHTTPRequestHandler):
    def dispatch_request(self):
        url = urlsplit(self.path)
        self.server.requests.append((self.command, url.path))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = parse_qs(url.query)
        self.authorised = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        for pattern, responses in self.server.error_responses.items():
            if responses and re.search(pattern, f"{self.command} {url.path}"):
                return self.send_reply(b"<html></html>", *responses.pop(0))
        repo = r"([^/]+/[^/]+)"
        routes = {
            "POST /api/repos/create": self.create_repo,
            "POST /api/validate-yaml": self.validate_card,
            f"GET /api/models/{repo}/xet-(?:read|write)-token/.*": self.send_xet_token,
            f"POST /api/models/{repo}/preupload/main": self.send_upload_modes,
            rf"POST /{repo}\.git/info/lfs/objects/batch": self.send_upload_urls,
            "PUT /blobs/(.*)": self.store_blob,
            f"POST /api/models/{repo}/commit/main": self.create_commit,
            f"POST /api/models/{repo}/tag/(.*)": self.create_tag,
            f"(?:GET|HEAD) /{repo}/resolve/([^/]+)/(.*)": self.send_file,
            f"GET /api/models/{repo}(?:/revision/(.*))?": self.send_model_info,
            "GET /api/models": self.list_models,
        }
        try:
            for pattern, route in routes.items():
                if match := re.fullmatch(pattern, f"{self.command} {url.path}"):
                    return route(*(unquote(part) for part in match.groups() if part))
            raise ResponseError(400, "UnknownRoute")
        except ResponseError as error:
            status, code = error.args
            return self.send_reply({"error": code}, status, {"X-Error-Code": code})

    do_GET = do_HEAD = do_POST = do_PUT = dispatch_request

    def send_reply(self, content, status=200, headers=None, sent_byte_count=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for header in {"Content-Length": len(content), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[:sent_byte_count])

    def log_message(self, *_):
        pass

    def get_repo(self, name):
        repo = self.server.repos.get(name)
        if repo is None and self.authorised:
            raise ResponseError(404, "RepoNotFound")
        if not self.authorised and (repo is None or repo.private or self.command == "POST"):
            raise ResponseError(401, "Unauthorized")
        return repo

    def resolve_revision(self, name, revision):
        repo = self.get_repo(name)
        if (sha := repo.refs.get(revision, revision)) not in repo.commits:
            raise ResponseError(404, "RevisionNotFound")
        return sha

    def validate_card(self):
        if 'license: "unlisted"' in json.loads(self.body)["content"]:
            return self.send_reply({"errors": [{"message": '"license" must be one of [mit, cc-by-4.0]'}]}, 400)
        return self.send_reply({})

    def send_xet_token(self, name):
        """Name this server as the Xet storage. It has no such routes, so each transfer fails."""
        headers = {"X-Xet-Cas-Url": self.server.url, "X-Xet-Access-Token": TOKEN, "X-Xet-Token-Expiration": 2**32}
        self.send_reply({"casUrl": self.server.url, "accessToken": TOKEN, "exp": 2**32}, headers=headers)

    def create_repo(self):
        if not self.authorised:
            raise ResponseError(401, "Unauthorized")
        request = json.loads(self.body)
        name = f"{request['organization']}/{request['name']}"
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(request.get("private") or request.get("visibility") == "private"))
        self.send_reply({"url": f"{self.server.url}/{name}"}, status)

    def send_upload_modes(self, name):
        self.get_repo(name)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        self.send_reply({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def send_upload_urls(self, name):
        objects = json.loads(self.body)["objects"]
        for lfs_object in objects:
            lfs_object["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{lfs_object['oid']}"}}
        self.send_reply({"objects": objects})

    def store_blob(self, oid):
        self.server.blobs[oid] = self.body
        self.send_reply({})

    def create_commit(self, name):
        entries = [json.loads(line)["value"] for line in self.body.splitlines()[1:]]
        files = {
            entry["path"]: self.server.blobs[entry["oid"]] if "oid" in entry else base64.b64decode(entry["content"])
            for entry in entries
        }
        sha = self.get_repo(name).add_commit(files)
        self.send_reply({"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})

    def create_tag(self, name, revision):
        self.get_repo(name).refs[json.loads(self.body)["tag"]] = self.resolve_revision(name, revision)
        self.send_reply({})

    def send_model_info(self, name, revision=None):
        self.send_reply(
            {
                "id": name,
                "private": self.get_repo(name).private,
                "sha": revision and self.resolve_revision(name, revision),
            }
        )

    def list_models(self):
        repos = self.server.repos.items()
        [tag] = self.query["filter"]
        visible = {
            name: repo.files.get("README.md", b"") for name, repo in repos if self.authorised or not repo.private
        }
        self.send_reply(
            [{"id": name} for name, card in visible.items() if re.search(rf"tags: .*\b{tag}\b", card.decode())]
        )

    def send_file(self, name, revision, file):
        sha = self.resolve_revision(name, revision)
        if self.get_repo(name).gated:
            raise ResponseError(403, "GatedRepo")
        if (content := self.get_repo(name).commits[sha].get(file)) is None:
            raise ResponseError(404, "EntryNotFound")
        failure = None
        headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if file.endswith(".safetensors"):
            headers["X-Xet-Hash"] = hashlib.sha256(content).hexdigest()
            headers["X-Xet-Refresh-Route"] = f"{self.server.url}/api/models/{name}/xet-read-token/{sha}"
        if self.command == "GET":
            failure = (self.server.download_failures.get(file) or [None]).pop(0)
            self.server.download_callbacks.pop(file, lambda: None)()
        if failure == "corrupted":
            content = content[:-9] + bytes(byte ^ 1 for byte in content[-9:])
        self.send_reply(content, headers=headers, sent_byte_count=len(content) // 2 if failure == "truncated" else None)
