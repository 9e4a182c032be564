"""The page follows the service: slow, failing, guarded, behind a proxy, and in a trial."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import kinds
from browsing import (
    Delay,
    asked,
    field,
    is_in_sight,
    read_map,
    reply_to,
    run_snippets,
    settle,
    shown_actions,
    visit,
)
from policies import put, untrained
from servers import Server, nginx

SITE = """upstream poise { server 127.0.0.1:8001; }
server {
    listen 127.0.0.1:8000;
    client_max_body_size 30k;
    location /tools/poise/ {
        if (-f FOLDER/$request_method) { return 503; }
        proxy_pass http://poise/;
    }
}"""


def test_a_slow_reply_is_marked_and_never_shown_for_another_policy(page, awkward):
    visit(page, awkward.url, "free")
    slow = Delay(page, "**/free/act")
    # In one go, as after two seconds they are cleared instead.
    opacities = field(page, "state[0]").evaluate("""(input) => {
        input.value = 5;
        input.dispatchEvent(new Event("input", { bubbles: true }));
        document.getAnimations().forEach((fading) => fading.finish());
        return [answers, plot].map((part) => getComputedStyle(part).opacity);
    }""")
    assert opacities == ["0.3", "0.3"]
    slow.wait()

    described = Delay(page, "**/policies/taxi")
    page.select_option("#policies", "taxi")
    described.wait()
    assert not page.is_visible("main")
    described.release()
    settle(page)
    slow.release()
    settle(page)
    assert page.locator("#answers .value").count() == 6 and len(read_map(page)) == 20


@pytest.mark.browsers
def test_another_versions_reply_is_not_shown(page, awkward):
    visit(page, awkward.url, "free")
    other = reply_to(awkward, "places", asked(page))
    page.route("**/free/act", lambda route: route.fulfill(json=other))
    field(page, "state[0]").fill("5")
    expect(page.locator("#status")).to_contain_text(f"Version {other['version']} answered")
    assert not shown_actions(page) and not page.is_visible("#map")


@pytest.mark.browsers
@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_behind_a_prefix_it_works_and_says_when_the_proxy_fails(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 640})
    site = SITE.replace("FOLDER", str(tmp_path))
    status = page.locator("#status")
    with (
        Server(decision_log=tmp_path / "log") as server,
        nginx(tmp_path, [server.port], site) as url,
    ):
        headers = page.goto(f"{url}/tools/poise/").headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert {*np.ravel(read_map(page))} == {"push left", "push right"}
        assert f"{url}/tools/poise/act" in page.inner_text("#curl")
        assert run_snippets(page) == shown_actions(page) * 2

        (tmp_path / "POST").touch()
        field(page, "pole angle").fill("0.1")
        expect(page.locator("#problem")).to_contain_text("HTTP 503")
        page.locator("#python").scroll_into_view_if_needed()
        assert "HTTP 503" in status.inner_text() and is_in_sight(status)
        assert "good" not in status.get_attribute("class")
        expect(page.locator("#shove-left")).to_be_disabled()
        assert not shown_actions(page) and not page.is_visible("#map")

        (tmp_path / "POST").unlink()
        expect(page.locator("#answers .action")).to_have_text("Action 1: push right")
        expect(page.locator("#shove-left")).to_be_enabled()
        expect(status).to_have_class("good")


@pytest.mark.browsers
def test_the_key_is_refused_beside_its_field_and_asked_only_while_it_is_needed(page, tmp_path):
    def enter(text):
        key.evaluate("(input, text) => (input.value = text)", text)  # as a paste may leave it
        page.click("#key-form button")

    untrained(path := tmp_path / "policy.onnx", kinds.table())
    key, note = page.locator("#key"), page.locator("#key-note")
    with Server(path, api_key="clé") as server:
        page.goto(server.url)
        expect(key).to_be_focused()
        enter("cl\x01é")
        assert "control character" in note.inner_text()
        slow = Delay(page, "**/policies")
        enter("wrong")
        slow.wait()
        expect(page.locator("#status")).to_contain_text("slow to answer")
        slow.release()
        expect(note).to_contain_text("refused that key")
        with page.expect_response(f"{server.url}/"):
            expect(key).to_be_focused()
        assert "refused that key" in note.inner_text()

        enter(" clé ")
        settle(page)
        assert run_snippets(page, POISE_API_KEY="clé") == shown_actions(page) * 2
        page.evaluate("sessionStorage.clear()")
        expect(key).to_be_visible()
        assert not page.is_visible("main")
    expect(page.locator("#status")).to_contain_text("not answering")
    with Server(path, port=server.port):
        settle(page)
        assert shown_actions(page) and not key.is_visible()


def test_a_trial_shows_both_sides_from_its_start_to_its_end(page, tmp_path):
    first = untrained(tmp_path / "first.onnx", kinds.table(), 5)
    second = untrained(tmp_path / "second.onnx", kinds.table(("rain", "snow")), 5, seed=1)
    (folder := tmp_path / "served").mkdir()
    put(candidate := folder / "p.candidate.onnx", first.file.content)
    trial = page.locator("#trial-sides > div")
    with Server(folder, candidate_share=0.25, explore=0.5, decision_log=tmp_path) as server:
        visit(page, server.url)
        expect(trial).to_contain_text(["The caller's own rule75%", f"{first.version}25%"])
        assert run_snippets(page) == shown_actions(page) * 2
        field(page, "age").fill("33")

        candidate.rename(folder / "p.withdrawn.onnx")
        expect(page.locator("#notice")).to_contain_text("withdrawn")
        put(folder / "p.onnx", first.file.content)
        put(candidate, second.file.content)
        expect(trial).to_contain_text([f"{first.version}75%", f"{second.version}25%"])
        field(page, "sky").select_option(label="snow")
        incumbents_map = read_map(page)
        state = {"age": 33, "sky": "snow"}
        assert shown_actions(page) == [first.act(state), second.act(state)]
        assert ("differ" in page.inner_text("#agreement")) == (len({*shown_actions(page)}) == 2)
        page.select_option("#side", label=f"Candidate {second.version}")
        assert read_map(page) != incumbents_map

        candidate.rename(folder / "p.onnx")
        expect(page.locator("#status")).to_have_text(f"Serving version {second.version}")
        settle(page)
        assert shown_actions(page) == [second.act(state)] and not page.is_visible("#trial")
        assert server.metric("poise_actions_total") == 0
