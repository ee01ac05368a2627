"""The manifests, built by kustomize and checked against Kubernetes's schemas."""

from functools import cache

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from reelrank.settings import Settings
from reelrank_training.cli import app
from tests.deploy.tools import ROOT, output, tool
from tests.deploy.venvs import PROJECT

FOLDER = ROOT / "deploy/kubernetes"
SECRETS = list(yaml.safe_load_all((FOLDER / "secret.example.yaml").read_text()))
# The oldest that docs/deployment.md promises.
KUBERNETES = "1.31"
OVERLAYS = pytest.mark.parametrize("overlay", ["base", "gpu"])


@cache
def built(overlay):
    resources = yaml.safe_load_all(output(tool("kustomize"), "build", FOLDER / overlay))
    return {resource["kind"]: resource for resource in resources}


def pods(overlay):
    kinds = built(overlay)
    owners = kinds["Deployment"], kinds["Job"], kinds["CronJob"]["spec"]["jobTemplate"]
    return [owner["spec"]["template"] for owner in owners]


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


@OVERLAYS
def test_resources_fit_the_schema(overlay):
    for resource in [*built(overlay).values(), *SECRETS]:
        assert kubernetes_validate.validate(resource, KUBERNETES, strict=True) == KUBERNETES


@OVERLAYS
def test_selectors_choose_the_api_and_no_training_pod(overlay):
    kinds = built(overlay)
    selectors = [kinds[kind]["spec"]["selector"] for kind in ("Deployment", "PodDisruptionBudget", "Service")]
    for selector in (one.get("matchLabels", one).items() for one in selectors):
        assert [selector <= pod["metadata"]["labels"].items() for pod in pods(overlay)] == [
            True,
            False,
            False,
        ]


@OVERLAYS
def test_pods_name_this_release_and_secrets_and_settings_that_exist(overlay):
    secrets = {secret["metadata"]["name"]: secret["stringData"] for secret in SECRETS}
    settings = {f"REELRANK_{name.upper()}" for name in Settings.model_fields}
    settings |= {parameter.envvar for parameter in get_command(app).commands["fit"].params}
    for one in map(container, pods(overlay)):
        assert one["image"].endswith(f":{PROJECT['version']}")
        names = {name for source in one["envFrom"] for name in secrets[source["secretRef"]["name"]]}
        names |= {variable["name"] for variable in one.get("env", ())}
        assert {name for name in names if not name.startswith("AWS_")} <= settings


def test_the_gpu_overlay_keeps_the_probes_and_asks_for_a_gpu():
    plain, gpu = (container(pods(overlay)[0]) for overlay in ("base", "gpu"))
    assert gpu["image"].startswith("reelrank-serve-gpu:")
    assert gpu["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert all(gpu[probe] == plain[probe] for probe in ("startupProbe", "readinessProbe", "livenessProbe"))
