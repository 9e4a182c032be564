"""Actions and Q-values of every kind, and memory."""

import pytest
from playwright.sync_api import expect

from browsing import (
    asked,
    field,
    is_in_sight,
    reply_to,
    run_snippets,
    settle,
    shown_actions,
    visit,
)


@pytest.mark.parametrize(
    "served", ["kinds_front", pytest.param("zoo_front", marks=pytest.mark.browsers)]
)
def test_every_kind_of_policy_is_answered_branch_by_branch(page, served, request):
    server = request.getfixturevalue(served)
    for name in (each["name"] for each in server.get("/policies").json["policies"]):
        visit(page, server.url, name)
        if page.is_visible("#long"):
            assert shown_actions(page)
            continue
        reply = reply_to(server, name, asked(page))
        assert shown_actions(page) == [reply["action"]], name
        shown = [float(text) for text in page.locator("#answers .value").all_inner_texts()]
        assert shown == pytest.approx(reply["q_values"] or [], rel=1e-4), name
        for branch in page.locator("#answers .branch:has(.bars)").all():
            values = [float(text) for text in branch.locator(".value").all_inner_texts()]
            assert float(branch.locator(".chosen .value").inner_text()) == max(values), name
        if isinstance(names := reply.get("action_name"), list):
            assert page.locator(".branch b").all_inner_texts() == names


def test_a_continuous_action_is_in_its_own_units(page, awkward):
    visit(page, awkward.url, "torque")
    field(page, "state[2]").fill("0.3")
    settle(page)
    action = reply_to(awkward, "torque", asked(page))["action"]
    for i, branch in enumerate(page.locator("#answers .branch").all()):
        assert branch.locator("h3").inner_text() == f"action[{i}] = {action[i]:g}"
        assert branch.locator(".ticks span").all_inner_texts() == ["-2", "2"]
        assert branch.locator(".chosen").get_attribute("title").startswith(f"{action[i]:g}: ")
    assert i == 1 and page.text_content("#legend") == "-22"


@pytest.mark.browsers
def test_all_can_be_read_on_a_phone(page, awkward):
    page.set_viewport_size({"width": 320, "height": 640})
    visit(page, awkward.url, name := "w" * 64)
    page.locator("#mask input").nth(3).uncheck()
    for size in ("44568000", "0.00042807", "-1e30"):
        field(page, "state[0]").fill(size)
        settle(page)
        reply = reply_to(awkward, name, asked(page))
        page.locator("#answers .action").evaluate("(node) => node.scrollIntoView()")
        chosen = page.locator("#answers .chosen .value")
        assert is_in_sight(chosen)
        best = reply["q_values"][reply["action"]]
        assert float(chosen.inner_text().replace(",", "")) == pytest.approx(best, rel=1e-4)
        overflowing = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
        assert page.locator("html, .bars, .value").evaluate_all(overflowing) == 0
    assert page.text_content(".forbidden") == "3not allowed"


def test_a_policy_with_memory_goes_step_by_step(page, kinds_front):
    visit(page, kinds_front.url, "diary")
    memory = None
    for step in range(1, 6):
        field(page, "age").fill(str(10 * step))
        settle(page)
        assert page.inner_text("#step") == f"Step {step}"
        assert page.locator("#memory li").count() == min(step - 1, 3)
        body = {"state": {"age": 10 * step, "sky": "rain"}, "memory": memory}
        reply = reply_to(kinds_front, "diary", body)
        assert asked(page) == body and shown_actions(page) == [reply["action"]]
        memory = reply["memory"]
        page.click("#next-step")
    settle(page)
    assert run_snippets(page) == shown_actions(page) * 2 and page.is_visible("#map")
    page.click("#new-episode")
    expect(page.locator("#curl")).to_contain_text('"memory":null')
