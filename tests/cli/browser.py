"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import select
import shutil
import signal
import subprocess
from itertools import count

CHROME = shutil.which("google-chrome") or "chromium"
FLAGS = [
    "--headless",
    "--no-sandbox",  # which root needs
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
PATIENCE = 120  # seconds


class Browser:
    def __init__(self, profile):
        # Chromium reads descriptor 3 and writes descriptor 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 >&2 </dev/null', CHROME, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.numbers, self.unread, self.events, self.tab = count(1), b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.tab = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")
        self.resize(1400, 900)

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            piece = self.process.stdout.read(1 << 20)
            assert piece, "Chromium has ended"
            self.unread += piece
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **params):
        number = next(self.numbers)
        self.process.stdin.write(
            json.dumps({"id": number, "method": method, "params": params, **self.tab}).encode() + b"\0"
        )
        while (answer := self.receive()).get("id") != number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def resize(self, width, height):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def open(self, path):
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        assert [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")] == [path.as_uri()]

    def __call__(self, expression):
        """Its value in the page, which must have logged no error so far."""
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        assert not self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return answer["result"].get("value")

    def each(self, selector, expression="node.textContent"):
        return self(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")

    def centres(self, selector):
        return self.each(
            selector, "(box => [box.x + box.width / 2, box.y + box.height / 2])(node.getBoundingClientRect())"
        )

    def click(self, selector):
        self(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        x, y = self.centres(selector)[0]
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
