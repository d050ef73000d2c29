"""The HTTP API over a real socket, and its page in Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import drfact
from drfact import Engine, Fact
from drfact.server.serve import choose_token
from tests.got_helpers import needs_parser
from tests.helpers import MANY, QUESTIONS

CHAINED = "What treats the disease that mosquitoes spread?"
SEVERAL, UNKNOWN = "What do bees gather?", "What treats the disease that rats spread?"
MARKUP = "Zorblax guards <img src=x onerror=alert(1)> <b>Plimbly</b>."


@contextmanager
def serving(index, token="", *more):
    command = [sys.executable, "-m", "drfact", "serve", "--index", index, "--port", "0", *more]
    environment = os.environ | {"DRFACT_TOKEN": token}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def index(demo, tmp_path_factory):
    index = shutil.copytree(demo, tmp_path_factory.mktemp("served") / "index")
    drfact.add_to_index([Fact("markup", MARKUP, "<i>a</i>.md")], index)
    return index


@pytest.fixture(scope="module")
def client(index):
    with serving(index) as client:
        yield client


def plain(value):
    """As JSON, with scores rounded: a batch changes their last digits."""
    return json.loads(
        json.dumps(value, default=asdict), parse_float=lambda x: pytest.approx(float(x), abs=1e-4)
    )


def test_concurrent_clients_get_the_python_apis_answers_in_batches(client, index):
    engine = Engine(index)
    with ThreadPoolExecutor(15) as pool:
        replies = list(pool.map(lambda q: client.post("/ask", json={"question": q}), QUESTIONS))
    assert [reply.json() for reply in replies] == plain(list(map(engine.ask, QUESTIONS)))
    metrics = dict(re.findall(r"(?m)^drfact_(\w+) (\S+)", client.get("/metrics").text))
    assert float(metrics["batch_questions_sum"]) > float(metrics["batch_questions_count"])
    options = {"top": 3, "hops": 2, "exclude": {"id": ["demo.txt:22"]}, "passages": True}
    found = client.post("/search", json={"question": [CHAINED], **options}).json()
    assert found == plain([{"question": CHAINED, "hits": engine.search(CHAINED, **options)}])
    assert client.get("/health").json()["status"] == "ok"
    assert set(client.get("/openapi.json").json()["paths"]) == {
        "/ask",
        "/search",
        "/health",
        "/metrics",
    }


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ('{"question": " "}', 400, "expected some text"),
        ('{"question": ["Why?", "\\ud800"]}', 400, "question"),
        ('{"question": "Why?", "top": 0}', 400, "top"),
        ('{"question": "Why?", "tpo": 3}', 400, "tpo"),
        ('{"question": "Why?", "where": {"yaer": 1}}', 400, "No fact has a field"),
        ('{"question": "Why?", "where": {"id": NaN}}', 400, "where"),
        ('{"question": ', 400, "Send JSON"),
        ("[" * 100_000, 400, ""),
        (json.dumps({"question": ["Why?"] * 1001}), 400, "question"),
        (json.dumps({"question": ["Why?"] * 1000, "top": 1000}), 400, "Ask for fewer"),
        (json.dumps({"question": "a" * 2_000_001}), 413, "at most 2,000,000 bytes"),
    ],
    ids=range(11),
)
def test_bad_requests(client, body, status, message):
    reply = client.post("/ask", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == status and message in reply.json()["detail"]


def test_a_change_is_picked_up_and_no_request_fails(client, index):
    def known():
        reply = client.post("/search", json={"question": "What do yetis eat?", "top": 1})
        return reply.raise_for_status().json()["hits"][0]["id"] == "yeti"

    def keep_asking():
        while not done.is_set():
            known()

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            for wanted in (True, False):
                if wanted:
                    drfact.add_to_index([Fact("yeti", "Yetis eat lichen.")], index)
                else:
                    drfact.remove_from_index(index, ids="yeti")
                assert any(known() == wanted or time.sleep(0.1) for _ in range(300))
        finally:
            done.set()
    asking.result()


def test_another_host_name_is_refused_and_another_interface_gets_a_token(client, monkeypatch):
    assert client.get("/health", headers={"Host": "docs.example:8000"}).status_code == 403
    assert client.get("/health", headers={"Host": "[::1]:8000"}).status_code == 200
    monkeypatch.delenv("DRFACT_TOKEN", raising=False)
    assert [choose_token(host) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert all(len(choose_token(host)) >= 32 for host in ("0.0.0.0", "::", "", "docs.example"))


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@contextmanager
def visiting(browser, client, path="", **options):
    """A page that must load nothing from elsewhere, and raise no error."""
    page, faults, base = browser.new_page(**options), [], str(client.base_url).rstrip("/")
    page.on("request", lambda r: r.url.startswith((base, "data:")) or faults.append(r.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.goto(f"{base}/{path}")
    yield page
    page.close()
    assert faults == []


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")


def test_the_page_by_keyboard(browser, client):
    with visiting(browser, client) as page:
        expect(page.get_by_label("Question")).to_be_focused()
        page.keyboard.type(CHAINED + "\n")
        expect(page.locator("#graph .answer")).to_have_text("quinine")
        expect(page.locator(".fact.main p")).to_have_text(
            ["Mosquitoes spread malaria.", "Malaria is treated with quinine."]
        )
        expect(page.locator(".fact.main").last).to_contain_text(
            re.compile(r"Hop 2 · weight \d+%.*demo.txt, line 22")
        )
        expect(page.locator("#graph .concepts")).to_contain_text("mosquitoes")
        assert "malaria" in page.locator("#graph svg text").all_text_contents()
        expect(page.locator(".fact.main mark").last).to_have_text("quinine")
        ask(page, SEVERAL)
        expect(page.locator("#graph")).to_contain_text("Bees")
        for key in ("Tab", "Tab", "Tab", "ArrowDown"):
            page.keyboard.press(key)
        expect(page.locator("#graph .answer")).to_have_text(
            page.locator("label span").nth(1).inner_text()
        )


def test_markup_stays_text_and_a_phone_needs_no_sideways_scrolling(browser, client):
    with visiting(browser, client, viewport={"width": 360, "height": 700}, has_touch=True) as page:
        ask(page, "What does Zorblax guard? <b>")
        expect(page.locator(".fact.main").first).to_contain_text(MARKUP + "<i>a</i>.md")
        assert page.locator("main img, main b, main i, main script").count() == 0
        ask(page, SEVERAL)
        expect(page.locator("#graph")).to_contain_text("Bees")
        page.locator("label").nth(1).tap()
        second = page.locator("label span").nth(1).inner_text()
        expect(page.locator("#graph .answer")).to_have_text(second)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_not_found_comes_with_the_nearest_passages(browser, client):
    def reply(**options):
        return client.post("/ask", json={"question": UNKNOWN, **options}).json()

    assert reply()["answers"] == []
    assert reply(min_score=0)["answers"] and reply(reader=False)["answers"]
    with visiting(browser, client) as page:
        ask(page, UNKNOWN)
        expect(page.get_by_role("status")).to_contain_text("Not found")
        expect(page.locator("#nearest p")).to_have_text([hit["text"] for hit in reply()["nearest"]])
        ask(page, CHAINED)
        expect(page.locator("#nearest")).to_be_hidden()


def test_the_openapi_page(browser, client):
    with visiting(browser, client, "docs") as page:
        expect(page.get_by_text("/search", exact=True)).to_be_visible(timeout=30_000)


def test_a_token(index, browser):
    with serving(index, token="s3cret") as client:
        for path in ("/ask", "/search", "/ask/", "/metrics"):
            for header in ("", "Bearer wrong", "Basic s3cret"):
                reply = client.post(
                    path, json={"question": "Why?"}, headers={"Authorization": header}
                )
                assert reply.status_code == 401
        with visiting(browser, client) as page:
            ask(page, CHAINED)
            page.get_by_label("Token").fill("s3cret")
            page.keyboard.press("Enter")
            expect(page.locator("#graph .answer")).to_have_text("quinine")
        with visiting(browser, client, "#token=s3cret") as page:
            ask(page, CHAINED)
            expect(page.locator("#graph .answer")).to_have_text("quinine")
            assert "s3cret" not in page.url


@needs_parser
def test_the_page_draws_what_the_reasoner_made_of_it(index, t5, browser):
    with serving(index, "", "--reasoner", t5, "--min-score", "0") as client:
        body = {"question": CHAINED, "choices": ["quinine", "kelp"]}
        assert client.post("/explain", json=body).json()["answer"] in body["choices"]
        assert client.post("/explain", json=body | {"choices": [" "]}).status_code == 400
        question = "What does Zorblax guard?"
        found = client.post("/explain", json={"question": question, "top": 8}).json()
        with visiting(browser, client, viewport={"width": 360, "height": 700}) as page:
            ask(page, question)
            expect(page.locator("#thought h2")).to_contain_text(found["answer"], timeout=30_000)
            expect(page.locator("#thought li")).to_have_text([f["text"] for f in found["facts"]])
            assert (
                page.locator(".thought path").count() == 2 * len(found["graph"]["triples"][:14]) > 0
            )
            assert page.locator("main img, main b").count() == 0
            assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_generated_requests_get_the_answers_that_the_schema_promises(client, tmp_path):
    """Schemathesis. A request may fit the schema and still be refused, as for an unknown field."""
    options = "--checks all --exclude-checks positive_data_acceptance --seed 0"
    options += " --max-response-time 120"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        str(client.base_url.join("openapi.json")),
    ]
    command += [
        "--request-timeout",
        "120",
    ]  # The first question with more hops exports their stages.
    command += [*options.split(), "--max-examples", "500" if MANY else "20"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    print(done.stdout)
    assert done.returncode == 0, done.stderr
