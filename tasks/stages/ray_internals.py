"""What Ray has no public way to do. Only this module uses its private names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, services
from ray._raylet import GcsClient  # pyright: ignore[reportAttributeAccessIssue]
from ray.core.generated import autoscaler_pb2

LOOPBACK = "127.0.0.1"


@contextmanager
def on_loopback_alone() -> Iterator[None]:
    """For `ray.init`: listen on loopback, and contact nobody."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name, on any system
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Without the dashboard, Ray's API server only gathers usage statistics, and it probes cloud
    # metadata addresses even when those are off. No setting leaves it out.
    with patch("ray._private.node.Node.start_api_server"):
        yield


def command_line_on_loopback() -> None:
    """`ray start` either refuses to join a cluster or swaps loopback for the machine's address."""
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda *_: LOOPBACK
    from ray.scripts.scripts import main

    main()


def has_autoscaler() -> bool:
    """The cluster launcher and KubeRay give their nodes a type; `ray start` by hand does not."""
    return any(x.ray_node_type_name for x in _cluster_status().cluster_resource_state.node_states)


def autoscaler_refuses(group: Any) -> bool:
    refused = _cluster_status().autoscaling_state.infeasible_gang_resource_requests
    return any(group.id.hex() in gang.details for gang in refused)


def _cluster_status() -> Any:
    reply = GcsClient(address=ray.get_runtime_context().gcs_address).get_cluster_status()
    return autoscaler_pb2.GetClusterStatusReply.FromString(reply)  # pyright: ignore
