"""The page, as a person works it."""

import json
import shlex
import subprocess

from playwright.sync_api import expect

from servers import environment

expect.set_options(timeout=30_000)

# The legend's label for each cell's colour, in rows from the bottom.
_READ_MAP = """() => {
    const { width, height } = map;
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const labels = new Map([...legend.children].map((item) => {
        pen.fillStyle = item.querySelector("i").style.backgroundColor;
        pen.fillRect(0, 0, 1, 1);
        return [`${pen.getImageData(0, 0, 1, 1).data}`, item.textContent];
    }));
    const { data } = map.getContext("2d").getImageData(0, 0, width, height);
    const at = (i) => labels.get(`${data.slice(4 * i, 4 * i + 4)}`);
    const row = (y) => Array.from({ length: width }, (_, x) => at((height - 1 - y) * width + x));
    return Array.from({ length: height }, (_, y) => row(y));
}"""


def visit(page, url, policy=None):
    page.goto(f"{url}/#policy={policy}" if policy else url)
    if policy:
        expect(page.locator("main:not(.stale) #about dd").first).to_have_text(policy)
    settle(page)


def settle(page):
    """Until the answer and any map are for the form as it stands."""
    page.wait_for_selector(
        "main:not([hidden], .stale):not(:has(.card:not([hidden]) [aria-busy=true]))"
    )


def field(page, name):
    return page.locator("#fields label", has_text=name).locator("input, select, textarea").first


def hint(page, name):
    return page.locator("#fields > div", has_text=name).locator(".note").first


def asked(page):
    """The body in the curl command."""
    return json.loads(shlex.split(page.inner_text("#curl"))[-1])


def shown_actions(page):
    texts = page.locator("#answers .action").all_inner_texts()
    return [json.JSONDecoder().raw_decode(text.removeprefix("Action "))[0] for text in texts]


def reply_to(server, policy, body):
    return server.post(body, f"/policies/{policy}/act", poise_made_up="true").json


def read_map(page):
    settle(page)
    return page.evaluate(_READ_MAP)


def ticks(page, axis):
    return page.locator(f"#{axis}-ticks span").all_inner_texts()


def run_snippets(page, folder=None, **variables):
    """The actions that the curl command and the Python code print."""
    curl, python = (
        subprocess.check_output(
            [shell, "-c", page.inner_text(code)], cwd=folder, env=environment(**variables)
        )
        for shell, code in (("sh", "#curl"), ("python", "#python"))
    )
    return [json.loads(curl)["action"], json.loads(python)]


def is_in_sight(locator):
    """Whether its middle is what a person sees at that place."""
    return locator.evaluate("""(node) => {
        const { x, y, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


class Delay:
    """It holds back the page's requests to some paths, until they are let go."""

    def __init__(self, page, paths):
        self._page = page
        self._held = []
        self._is_holding = True
        page.route(paths, self._take)

    def wait(self):
        while not self._held:
            self._page.wait_for_timeout(10)

    def release(self):
        self._is_holding = False
        for route in self._held:
            route.continue_()

    def _take(self, route):
        if self._is_holding:
            self._held.append(route)
        else:
            route.continue_()
