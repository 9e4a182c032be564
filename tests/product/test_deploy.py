"""The files in deploy/, against their schemas."""

import re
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


def test_both_pods_of_the_loop_can_write_to_a_volume_that_root_owns():
    user = re.search(r"^USER (\d+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]
    objects = yaml.safe_load_all((ROOT / "deploy/loop.kubernetes.yaml").read_text())
    specs = {each["kind"]: each["spec"] for each in objects}
    for spec in (specs["Deployment"], specs["CronJob"]["jobTemplate"]["spec"]):
        pod = spec["template"]["spec"]
        [first] = pod["initContainers"]
        [mount] = first["volumeMounts"]
        assert mount in pod["containers"][0]["volumeMounts"]
        assert first["command"][-1].startswith(f"chown {user} {mount['mountPath']} ")
        rights = first["securityContext"]
        assert (rights["runAsUser"], rights["capabilities"]["add"]) == (0, ["CHOWN"])
