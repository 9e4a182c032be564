"""Each colour of the map is `/act`'s answer there."""

import numpy as np
import pytest

from browsing import asked, field, read_map, reply_to, settle, shown_actions, ticks, visit


def answers(server, policy, states, width):
    batches = (states[i : i + 1000] for i in range(0, len(states), 1000))
    actions = [reply_to(server, policy, {"states": batch})["actions"] for batch in batches]
    assert len(np.unique(np.concatenate(actions))) > 3
    return np.concatenate(actions).astype(str).reshape(-1, width).tolist()


def under_the_dot(page):
    cells = read_map(page)
    dot, frame = (page.locator(part).bounding_box() for part in ("#dot", "#map"))
    across = (dot["x"] + dot["width"] / 2 - frame["x"]) / frame["width"]
    down = (dot["y"] + dot["height"] / 2 - frame["y"]) / frame["height"]
    assert 0 < across < 1 and 0 < down < 1
    return int(cells[int((1 - down) * len(cells))][int(across * len(cells[0]))])


def test_every_category_has_a_cell_of_its_own(page, awkward):
    visit(page, awkward.url, "taxi")
    assert read_map(page) == answers(awkward, "taxi", [*range(500)], 25)
    assert ticks(page, "up") == ["0", "475"]

    visit(page, awkward.url, "products")
    states = [{"product": x, "weekday": y} for y in range(7) for x in range(100)]
    assert read_map(page) == answers(awkward, "products", states, 100)
    page.select_option("#across", label="state[1]")
    page.select_option("#up", label="state[0]")
    assert np.transpose(read_map(page)).tolist() == answers(awkward, "products", states, 100)

    frame = page.locator("#map").bounding_box()
    page.click("#map", position={"x": frame["width"] * 5.5 / 7, "y": frame["height"] * 0.255})
    assert asked(page)["state"] == {"product": 74, "weekday": 5}


@pytest.mark.browsers
def test_of_too_many_categories_it_shows_a_run_in_several_batches(page, awkward):
    visit(page, awkward.url, "many")
    field(page, "state").fill("-20")
    assert read_map(page) == answers(awkward, "many", [*range(-1000, 4000)], 100)
    assert "Of the 12,000 values" in page.inner_text("#map-note")
    assert [under_the_dot(page)] == shown_actions(page)


@pytest.mark.browsers
def test_the_axes_are_true_and_reach_the_dot(page, awkward):
    visit(page, awkward.url, "places")
    page.select_option("#across", label="latitude")
    page.select_option("#up", label="member")
    settle(page)
    assert (ticks(page, "across"), ticks(page, "up")) == (["52.48", "52.54"], ["0", "1"])

    visit(page, awkward.url, "free")
    assert ticks(page, "across") == ["-1", "1"]
    for across, up in ((0.01, -0.01), (40, 0.3), (-7.5, -900)):
        field(page, "state[1]").fill(str(across))
        field(page, "state[2]").fill(str(up))
        assert [under_the_dot(page)] == shown_actions(page)
    assert (ticks(page, "across"), ticks(page, "up")) == (["-7.5", "1"], ["-900", "1"])


@pytest.mark.browsers
def test_it_draws_the_chosen_part_of_an_action(page, kinds_front):
    visit(page, kinds_front.url, "multi")
    page.select_option("#part", label="action[1]")
    cells = read_map(page)
    for x in (0, -1):
        for y in (0, -1):
            reply = reply_to(kinds_front, "multi", {"state": [1 if x else -1, 1 if y else -1]})
            assert cells[y][x] == reply["action_name"][1]
