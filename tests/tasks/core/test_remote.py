import pytest

from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.remote import set_remote, store_folder
from sdc.tasks.core.storage import LocalFolder, S3Folder
from support import command


def test_the_remote_is_dvcs_default_and_holds_a_clusters_store(workspace):
    command(workspace.root, "sdc", "remote", "s3://b/lab/", "--endpoint", "http://127.0.0.1:9")
    assert command(workspace.root, "dvc", "remote", "list").split()[:2] == ["storage", "s3://b/lab"]
    options = {"endpoint_url": "http://127.0.0.1:9"}
    for settings, folder in [
        ({}, LocalFolder(workspace.root / ".sdc/store")),
        ({"store": "mine"}, LocalFolder(workspace.root / "mine")),
        ({"address": "auto"}, S3Folder("s3://b/lab/store", options)),
        ({"store": "s3://other/x"}, S3Folder("s3://other/x", options)),
    ]:
        assert store_folder(workspace, ComputeSettings(**settings)) == folder


def test_a_cluster_needs_a_store_that_it_can_reach(workspace):
    with pytest.raises(InputError, match="sdc remote"):
        store_folder(workspace, ComputeSettings(address="auto"))


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [("s3://me:hunter2@b/x", None), ("s3://b/x", "https://me:hunter2@host"), ("b/x", None)],
)
def test_credentials_in_an_address_are_neither_saved_nor_repeated(workspace, url, endpoint):
    before = (workspace.root / ".dvc/config").read_bytes()
    with pytest.raises(InputError, match="should look like") as caught:
        set_remote(workspace, url, endpoint, None)
    assert "hunter2" not in str(caught.value)
    assert (workspace.root / ".dvc/config").read_bytes() == before
