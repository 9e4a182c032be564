"""The files in deploy/, against their schemas."""

import subprocess

import pytest
import yaml

from poise.service.options import Options
from servers import BIN, ROOT

CHECKS = {
    "kubernetes.yaml": ["kubernetes-validate", "--strict"],
    "compose.yaml": ["check-jsonschema", "--builtin-schema=vendor.compose-spec"],
}


@pytest.mark.parametrize("name", CHECKS)
def test_it_fits_its_schema_and_names_its_policy(name):
    (program, *flags), path = CHECKS[name], ROOT / "deploy" / name
    paths = [path, path.with_name(f"loop.{name}")]
    subprocess.run([BIN / program, *flags, *paths], check=True)
    assert all("POISE_POLICY" in each.read_text() for each in paths)


@pytest.mark.parametrize("name", ["kubernetes.yaml", "loop.kubernetes.yaml", "kserve.yaml"])
def test_a_pod_serves_on_while_proxies_learn_that_it_is_leaving(name):
    objects = yaml.safe_load_all((ROOT / "deploy" / name).read_text())
    spec = next(o for o in objects if o["kind"] in ("Deployment", "InferenceService"))["spec"]
    pod = spec.get("predictor") or spec["template"]["spec"]
    program, seconds = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert program == "sleep" and int(seconds) >= 5
    assert pod["terminationGracePeriodSeconds"] > int(seconds) + Options().request_timeout
