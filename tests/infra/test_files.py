"""Each deployment file, checked by its own tool or schema."""

import json
import os
import shutil
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from sdc.tasks.core.fingerprint import PACKAGE
from support import command

INFRA = PACKAGE / "infra"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def test_compose_binds_to_loopback_and_needs_a_token():
    env = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "SDC_WORKSPACE"), "/x")
    env["PATH"] = os.environ["PATH"]
    config = (INFRA, tool("docker-compose"), "config", "--format=json")
    assert "RAY_AUTH_TOKEN" in command(*config, env=env, status=1)
    services = json.loads(command(*config, env={**env, "RAY_AUTH_TOKEN": "x"}))["services"]
    assert set(services) == {"s3", "prefect", "ray-head", "ray-worker"}
    assert {port["host_ip"] for x in services.values() for port in x.get("ports", ())} == {
        "127.0.0.1"
    }
    assert services["ray-worker"]["environment"]["RAY_AUTH_MODE"] == "token"
    server, client = (services[x]["environment"] for x in ("prefect", "ray-head"))
    assert server["PREFECT_SERVER_API_AUTH_STRING"] == client["PREFECT_API_AUTH_STRING"] == "sdc:x"
    assert "*" not in server["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"]
    assert "volumes" not in services["ray-worker"]


def test_the_dockerfile_lints():
    assert command(INFRA, tool("dockerfile-utils"), "lint", "Dockerfile").strip() == ""


def test_the_launcher_file_passes_rays_schema():
    config = prepare_config(yaml.safe_load((INFRA / "ray-cluster.yaml").read_text()))
    validate_config(config)
    assert all("ImageId" in x["node_config"] for x in config["available_node_types"].values())
    gpu = config["available_node_types"]["gpu"]
    assert (gpu["min_workers"], gpu["resources"]["GPU"], config["auth_mode"]) == (0, 1, "token")


def test_the_kuberay_pods_pass_the_kubernetes_schema():
    claim, cluster = yaml.safe_load_all((INFRA / "kuberay.yaml").read_text())
    kubernetes_validate.validate(claim, kubernetes_validate.latest_version(), strict=True)
    spec = cluster["spec"]
    [volume] = spec["headGroupSpec"]["template"]["spec"]["volumes"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, **group["template"]}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
    assert (spec["authOptions"], spec["rayVersion"]) == ({"mode": "token"}, version("ray"))
