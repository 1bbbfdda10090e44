"""Headless Chromium, driven through the DevTools protocol on a pipe."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading
from dataclasses import dataclass

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
CONSOLE_EVENTS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
INSPECT = """({
    text: document.body.innerText,
    tags: [...new Set([...document.querySelectorAll("*")].map(element => element.localName))],
    image_widths: [...document.images].map(image => image.naturalWidth),
})"""


@dataclass(frozen=True)
class Visit:
    console: list
    requests: list
    text: str
    tags: list
    image_widths: list


class Browser:
    def __init__(self, executable, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # it does not start as root otherwise
        # Chromium expects its pipe on descriptors 3 and 4.
        self._process = subprocess.Popen(
            [
                "sh",
                "-c",
                'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1',
                "sh",
                executable,
                *flags,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self._request_ids = itertools.count(1)
        self._events = []

    def close(self):
        self._kill_process_group()
        self._process.communicate()

    def visit(self, path):
        watchdog = threading.Timer(120, self._kill_process_group)
        watchdog.start()
        try:
            return self._load_page(path.resolve().as_uri())
        finally:
            watchdog.cancel()

    def _load_page(self, url):
        target = self._call_method(None, "Target.createTarget", url="about:blank")
        session_id = self._call_method(None, "Target.attachToTarget", flatten=True, **target)[
            "sessionId"
        ]
        for domain in ("Page", "Network", "Log", "Runtime"):
            self._call_method(session_id, f"{domain}.enable")
        self._events.clear()
        self._call_method(session_id, "Page.navigate", url=url)
        is_loaded_script = 'location.href.startsWith("file:") && document.readyState == "complete"'
        while not self._evaluate_script(session_id, is_loaded_script):
            pass
        page = self._evaluate_script(session_id, INSPECT)
        self._call_method(None, "Target.closeTarget", **target)
        request_events = [
            event_message
            for event_message in self._events
            if event_message.get("method") == "Network.requestWillBeSent"
        ]
        urls = [event["params"]["request"]["url"] for event in request_events]
        return Visit(
            console=[
                event_message["params"]
                for event_message in self._events
                if event_message.get("method") in CONSOLE_EVENTS
            ],
            requests=[
                request_url
                for request_url in urls
                if request_url != url and not request_url.startswith("data:")
            ],
            **page,
        )

    def _evaluate_script(self, session_id, expression):
        response = self._call_method(
            session_id, "Runtime.evaluate", expression=expression, returnByValue=True
        )
        return response["result"].get("value")

    def _call_method(self, session_id, method, **params):
        request = {"id": next(self._request_ids), "method": method, "params": params}
        if session_id:
            request["sessionId"] = session_id
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive_message()).get("id") != request["id"]:
            self._events.append(message)
        return message["result"]

    def _receive_message(self):
        message = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium exited"
            message += byte
        return json.loads(message)

    def _kill_process_group(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
