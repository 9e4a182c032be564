"""The reference, against the code."""

import json
import re
from dataclasses import fields

from poise.service.options import Options
from poise_training.settings import Settings
from servers import ROOT


def cell(default):
    return "" if default in (None, ()) else f"`{json.dumps(default)}`"


def setting_rows():
    return [
        f"| `{name}` | {cell(f.default)} | {f.description} |"
        for name, f in Settings.model_fields.items()
    ]


def option_rows():
    return [
        f"| `--{f.name.replace('_', '-')}` | {cell(f.default)} | {f.metadata['help']} |"
        for f in fields(Options)[1:]
    ]


def test_the_reference_lists_every_setting_and_option():
    lines = "".join(page.read_text() for page in ROOT.glob("docs/*reference.md")).splitlines()
    assert [row for row in setting_rows() + option_rows() if row not in lines] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
