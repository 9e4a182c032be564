"""The form asks what it shows, for every kind of state."""

import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import asked, field, hint, reply_to, run_snippets, settle, shown_actions, visit
from servers import eventually


def test_a_number_is_read_as_it_was_meant_or_refused(page, awkward):
    visit(page, awkward.url, "free")
    typed = field(page, "state[0]")
    for text, meant in {"10,5": 10.5, " \u22122e3 ": -2000, "0,125": 0.125, ".5": 0.5}.items():
        typed.fill(text)
        assert asked(page)["state"][0] == meant
    for text in ("1/2", "1,000", "1 000", "1.2.3", "0x10", "5%", "1e999", "Infinity", ""):
        typed.fill(text)
        assert typed.get_attribute("aria-invalid") == "true", text
        assert "state[0]" in page.inner_text("#problem")
    assert not shown_actions(page)
    assert not any(page.is_visible(part) for part in (".bars", "#map", "#curl", "#python"))

    typed.fill("1e39")
    expect(page.locator("#problem")).to_contain_text("must be a finite number")
    assert not any(page.is_visible(part) for part in (".bars", "#map", "#curl", "#python"))
    visit(page, awkward.url, "taxi")
    for text, advice in {"1.5": "whole number", "500": "from 0 to 499"}.items():
        field(page, "state").fill(text)
        assert advice in hint(page, "state").inner_text()


def test_it_opens_at_a_typical_state_and_shows_each_range(page, awkward):
    visit(page, awkward.url, "places")
    assert asked(page)["state"] == [pytest.approx(52.512, abs=0.005), 0, 3]
    assert hint(page, "latitude").inner_text() == "seen from 52.48 to 52.54"
    assert hint(page, "member").inner_text() == "seen as 0 or 1"
    assert hint(page, "visits").inner_text() == "seen from 0 to 12345"
    assert "Unlike" not in page.inner_text("#answers")
    field(page, "latitude").fill("53")
    expect(page.locator("#answers")).to_contain_text("Unlike anything in training: latitude")


def test_texts_are_menus_and_a_number_may_be_missing(page, kinds_front):
    visit(page, kinds_front.url, "table")
    assert asked(page) == {"state": {"age": 40, "sky": "rain"}}
    field(page, "age").fill("")
    field(page, "sky").select_option(label="sun")
    assert asked(page) == {"state": {"age": None, "sky": "sun"}}
    page.select_option("#across", label="sky")
    settle(page)
    frame = page.locator("#map").bounding_box()
    page.click("#map", position={"x": frame["width"] - 5, "y": 5})
    assert asked(page) == {"state": {"age": None, "sky": "(another text)"}}
    expect(page.locator("#answers")).to_contain_text("Unlike anything in training: sky")


@pytest.mark.browsers
def test_the_address_and_the_snippets_hold_the_same_request(page, zoo_front):
    visit(page, zoo_front.url)
    page.select_option("#policies", "odd")
    field(page, "<img src=x onerror=alert(1)>").fill("0,25")
    field(page, "10").select_option("2")
    assert page.locator("main img").count() == 0
    page.reload()
    settle(page)
    assert asked(page)["state"] == {"10": 2, "9": [0, 0], "<img src=x onerror=alert(1)>": 0.25}

    page.select_option("#policies", "bakery")
    field(page, "stock").fill("40")
    settle(page)
    page.locator("#mask input").nth(first := shown_actions(page)[0]).uncheck()
    page.reload()
    settle(page)
    assert asked(page)["state"]["stock"] == 40 and not asked(page)["action_mask"][first]
    assert run_snippets(page) == shown_actions(page) * 2 != [first] * 2

    page.goto(f"{zoo_front.url}/#policy=gone&.stock=3")
    expect(page.locator("#notice")).to_contain_text("There is no policy “gone”")


@pytest.mark.browsers
def test_a_state_with_its_own_mask_is_asked_once_and_as_made_up(page, awkward):
    visit(page, awkward.url, "own-mask")
    for forbidden in (0, 1):
        field(page, f"state[{1 - forbidden}]").select_option(label="yes")
        field(page, f"state[{forbidden}]").select_option(label="no")
        settle(page)
        assert shown_actions(page) == [1 - forbidden]
        assert page.text_content(".forbidden") == f"{forbidden}not allowed"
    assert page.locator("#mask input").count() == 0
    assert awkward.metric("poise_actions_total", policy="own-mask") == 0
    assert awkward.metric("poise_made_up_total", policy="own-mask") > 0


@pytest.mark.browsers
def test_a_long_vector_is_json(page, awkward):
    visit(page, awkward.url, "long")
    field(page, "state").fill(json.dumps([0.5] * 70))
    assert asked(page) == {"state": [0.5] * 70}
    field(page, "state").fill("[1e999]")
    assert "too large" in hint(page, "state").inner_text()


def whole_files(folder):
    contents = (path.read_bytes() for path in folder.iterdir() if path.suffix in ("", ".json"))
    return [content for content in contents if content.endswith(b"}")]


def choose_file(page, path):
    field(page, "state").set_input_files(path)
    expect(hint(page, "state")).not_to_contain_text("Reading")
    settle(page)


@pytest.mark.browsers
def test_a_large_picture_is_sent_as_it_is_and_its_snippets_run(page, awkward, downloads, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype="uint8")
    Image.fromarray(pixels).save(tmp_path / "screen.png")
    visit(page, awkward.url, "atari")
    choose_file(page, tmp_path / "screen.png")
    page.click("#download")
    (saved,) = eventually(lambda: whole_files(downloads))  # Playwright misses Firefox's event
    (tmp_path / page.get_attribute("#download", "download")).write_bytes(saved)
    body = json.loads(saved)
    assert body == {"state": pixels.tolist()}
    assert shown_actions(page) == [reply_to(awkward, "atari", body)["action"]]
    assert run_snippets(page, tmp_path) == shown_actions(page) * 2


@pytest.mark.browsers
def test_a_picture_takes_the_policys_layout(page, awkward, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(8, 10, 3), dtype="uint8")
    (image := Image.fromarray(pixels)).save(tmp_path / "small.png")
    layouts = {"planes": pixels.transpose(2, 0, 1) / 255, "frames": [image.convert("L")] * 4}
    for name, expected in layouts.items():
        visit(page, awkward.url, name)
        choose_file(page, tmp_path / "small.png")
        np.testing.assert_allclose(asked(page)["state"], np.array(expected), rtol=0.02)
    preview = "(canvas) => [...canvas.getContext('2d').getImageData(0, 0, 10, 8).data]"
    drawn = page.locator("#fields canvas").evaluate(preview)
    assert drawn[::4] == np.ravel(asked(page)["state"][0]).tolist()

    (tmp_path / "exact.json").write_text(json.dumps(exact := np.full((4, 8, 10), 7).tolist()))
    choose_file(page, tmp_path / "exact.json")
    assert asked(page) == {"state": exact}
    (tmp_path / "torn.png").write_text("no picture")
    choose_file(page, tmp_path / "torn.png")
    assert "torn.png is no picture" in hint(page, "state").inner_text() and not shown_actions(page)
