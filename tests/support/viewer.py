"""Talking to a viewer that a test has started, as its page does."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pandas as pd

import cscc_tf

EXACT = cscc_tf.load_settings(
    None, {"precision": "float32", "report.top_tiles": 0, "report.heatmap_pixels": 360}
)
MARKUP = "=<img src=x onerror=alert(1)> & #ü"


class Client:
    def __init__(self, address):
        self.address = urlsplit(address)

    def send(self, path, content=None, headers=None):
        """The status and body. A `path` that starts with a slash goes without the token."""
        connection = HTTPConnection(self.address.netloc)
        target = path if path.startswith("/") else self.address.path + path
        body = None if content is None else json.dumps(content)
        connection.request("GET" if body is None else "POST", target, body, headers or {})
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def __call__(self, path, content=None, status=200):
        found, body = self.send(f"api/{path}", content)
        assert found == status, body
        return json.loads(body)

    def case(self, name):
        """A case's number, and the keys of its slides."""
        number = [line["id"] for line in self("run")["cases"]].index(name)
        return number, [slide["key"] for slide in self(f"cases/{number}")["slides"]]

    def correction(self, number):
        """The state of a correction, once its call has been made."""
        while (state := self(f"cases/{number}/correction")).get("progress"):
            pass
        return state

    def edit(self, number, action, slide=-1, box=None):
        left, top, right, bottom = box or (0, 0, 0, 0)
        points = [[left, top], [right, top], [right, bottom], [left, bottom]]
        revision = self(f"cases/{number}/correction")["revision"]
        step = {"revision": revision, "action": action, "slide": int(slide), "points": points}
        self(f"cases/{number}/correction", step)
        return self.correction(number)

    def reader(self, name, **plan):
        token = self(
            "readers", {"name": name, "among": [line["id"] for line in self("run")["cases"]], **plan}
        )
        return Client(f"http://{self.address.netloc}/{token['token']}/")


def predicted_from_outlines(model, review, out, settings=EXACT):
    """What `cscc predict` says of the corrected tumours, given the files that the viewer saved."""
    table, by_outline = review / "corrected_slides.csv", settings.updated({"risk.region": "outline"})
    return (
        cscc_tf.predict(model, table, out=out, settings=by_outline).tables["tumours"].set_index("tumour_id")
    )


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)
