"""Invented trials for the pages, and a visitor who fills in forms as a browser would."""

import io
import json
import re
from contextlib import contextmanager
from html import unescape
from html.parser import HTMLParser

import httpx
import numpy as np
from pypdf import PdfReader

from psitrial.resources import EXAMPLES

DOSES = {
    "name": "Three doses (invented)",
    "arms": [{"name": "Low dose"}, {"name": "Middle dose"}, {"name": "High dose"}],
    "endpoints": [
        {"name": "igg", "type": "lognormal", "better": "higher", "sd": 0.6, "margin": 1.5},
        {"name": "tox", "type": "binary", "better": "lower", "margin": 0.15},
    ],
    "constraints": [{"endpoint": "tox", "at_most": 0.3, "tolerance": 0.05}],
    "goal": "cover",
    "cohort_size": 30,
    "max_participants": 900,
}
DOSE_MEANS = {
    "Low dose": {"igg": 300, "tox": 0.1},
    "Middle dose": {"igg": 900, "tox": 0.12},
    "High dose": {"igg": 1300, "tox": 0.6},
}
COV_BOOST = json.loads((EXAMPLES / "cov-boost.json").read_bytes())
COV_BOOST_MEANS = json.loads((EXAMPLES / "cov-boost-truth.json").read_bytes())["means"]


def played(api, definition=DOSES, means=DOSE_MEANS, cohorts=1_000):
    """A new trial's path, after that many cohorts of simulated outcomes."""
    rng = np.random.default_rng(1)

    def value(endpoint, mean):
        if endpoint["type"] == "binary":
            return int(rng.random() < mean)
        noise = rng.normal(0, endpoint["sd"])
        return mean * float(np.exp(noise)) if endpoint["type"] == "lognormal" else mean + noise

    trial = api.create(definition)
    if cohorts:
        endpoints = definition["endpoints"]
        api.play(trial, lambda arm: {e["name"]: value(e, means[arm][e["name"]]) for e in endpoints}, cohorts)
    return trial


def secret(headers):
    return headers["Authorization"].removeprefix("Bearer ")


class Inputs(HTMLParser):
    """What a browser would send from the page's forms."""

    def __init__(self, page):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(page.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag in ("input", "select", "textarea"):
            self._open = tag, attributes["name"]
            self.values[attributes["name"]] = attributes.get("value", "")
        elif tag == "option" and "selected" in attributes:
            self.values[self._open[1]] = attributes["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] += data

    def handle_endtag(self, tag):
        self._open = None if tag == "textarea" else self._open


def hidden(page, name):
    return unescape(re.search(f'name="{name}" value="([^"]*)"', page.text)[1])


def words(page):
    """What a reader sees."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


def pdf_words(response):
    assert response.headers["content-type"] == "application/pdf", response.text
    return " ".join(" ".join(p.extract_text() for p in PdfReader(io.BytesIO(response.content)).pages).split())


def confirmed(client, question, **more):
    """Press the button of a page that asks first."""
    form = question.text.partition("<main")[2]
    fields = {
        name: unescape(text) for name, text in re.findall(r'"hidden" name="([^"]*)" value="([^"]*)"', form)
    }
    return client.post(unescape(re.search('action="([^"]*)"', form)[1]), data=fields | more)


@contextmanager
def visitor(api, token=None):
    """A client with cookies and no bearer token, signed in if there is a token."""
    with httpx.Client(base_url=api.base_url, timeout=60, trust_env=False) as client:
        client.csrf = hidden(client.get("/ui/sign-in"), "csrf")
        client.submit = lambda path, files=None, **data: client.post(
            path, data=data | {"csrf": client.csrf}, files=files
        )
        if token:
            assert client.submit("/ui/sign-in", token=token).status_code == 303
            client.csrf = hidden(client.get("/ui/trials"), "csrf")
        yield client
