"""Servers on loopback: HTTP with planted faults, and a real S3."""

import collections
import contextlib
import gzip
import http.server
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        self.server.headers.append(self.headers)
        self.server.answer(self)

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.path.partition("?")[2], keep_blank_values=True))

    def reply(self, status, headers=(), body=b"", fault=None):
        """A header of None is left out."""
        self.send_response(status)
        if fault == "chunked":
            framing = {"Transfer-Encoding": "chunked"}
        else:
            framing = {} if fault in ("unframed", "unframed cut") else {"Content-Length": len(body)}
        for name, value in (framing | dict(headers)).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.close_connection |= fault in ("cut", "unframed", "unframed cut")
        if self.command == "GET":
            if status < 300:
                self.server.sent.append(len(body))
            if fault == "chunked":
                body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if body else b"0\r\n\r\n"
            self.wfile.write(body[: len(body) // 2] if fault in ("cut", "unframed cut") else body)

    def send_file(self, data, headers=(), fault=None):
        headers = dict(headers)
        if fault in ("gzip", "gzip ranges"):
            data, headers["Content-Encoding"] = gzip.compress(data, 1, mtime=0), "gzip"
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span or fault in ("no ranges", "gzip"):
            if fault == "short" and self.command == "GET":
                headers["Content-Range"] = f"bytes 0-{len(data) - 1}/{len(data)}"
                return self.reply(206, headers, data[:-1])
            return self.reply(200, headers, data, fault)
        if int(span[1]) >= len(data):
            return self.reply(416)
        first, last = int(span[1]), min(int(span[2]), len(data) - 1)
        first, last = first + (fault == "shifted"), last - (fault == "narrowed")
        if fault not in ("unnamed", "unannounced"):
            size = "*" if fault == "no size" else len(data)
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        body = data[first : last + (fault != "short")] + b"?" * (fault == "long")
        self.reply(200 if fault == "unannounced" else 206, headers, body, fault)


class Server(http.server.ThreadingHTTPServer):
    """Calls `answer` with each request's handler. `sent` has the sizes of the good bodies."""

    request_queue_size = 1024

    def __init__(self, answer=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if answer is not None:
            self.answer = answer
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.sent = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), (ConnectionError, ssl.SSLError)):
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class WebServer(Server):
    """Serves `root`. `faults[name]` lists what befalls its next requests, `always()` the rest.

    A fault is a status, a status with its headers, or a word that `Handler` knows.
    """

    def __init__(self, root, tls=None):
        self.root = root
        self.faults = collections.defaultdict(list)
        self.always = lambda: None
        self.latency = 0
        self.extra_headers = {}
        self.head_status = None
        super().__init__(tls=tls)

    def answer(self, request):
        name = urllib.parse.unquote(request.path[1:].partition("?")[0])
        time.sleep(self.latency)
        if request.command == "HEAD" and self.head_status:
            return request.reply(self.head_status)
        fault = self.faults[name].pop(0) if self.faults[name] else self.always()
        path = self.root / name
        if fault in ("reset", "stall"):
            time.sleep(2 if fault == "stall" else 0)
            request.close_connection = True
        elif isinstance(fault, tuple):
            request.reply(*fault)
        elif isinstance(fault, int) or not path.is_file():
            request.send_error(fault if isinstance(fault, int) else 404, explain=request.path)
        else:
            version = {
                "ETag": f'"{path.stat().st_mtime_ns}"',
                "Last-Modified": request.date_time_string(path.stat().st_mtime),
            }
            headers = ({} if fault == "no version" else version) | self.extra_headers
            request.send_file(path.read_bytes(), headers, fault)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def background(command, **options):
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)
