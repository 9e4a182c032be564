"""The files in deploy/, against their schemas."""

import subprocess

import pytest

from servers import BIN, ROOT

CHECKS = {
    "kubernetes.yaml": ["kubernetes-validate", "--strict"],
    "compose.yaml": ["check-jsonschema", "--builtin-schema=vendor.compose-spec"],
}


@pytest.mark.parametrize("name", CHECKS)
def test_it_fits_its_schema_and_names_its_policy(name):
    (program, *flags), path = CHECKS[name], ROOT / "deploy" / name
    subprocess.run([BIN / program, *flags, path], check=True)
    assert "POISE_POLICY" in path.read_text()
