import io
import json

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.core.errors import InputError
from sdc.tasks.core.settings import DataInfo
from sdc.tasks.datasets.shard_writer import ShardWriter
from sdc.tasks.datasets.shards import Shards


def write(folder, sizes, shard_bytes=400):
    ids = np.arange(sum(sizes))
    columns = {"id": ids, "pair": np.stack([ids, -ids], axis=1).astype(np.float32)}
    chunks = [
        {k: v[part] for k, v in columns.items()} for part in np.split(ids, np.cumsum(sizes)[:-1])
    ]
    writer = ShardWriter(folder, shard_bytes)
    writer.write_split("train", chunks)
    writer.write_manifest(DataInfo(classes=["kept"]))
    return columns


@given(sizes=st.lists(st.integers(1, 60), min_size=1, max_size=4), limit=st.integers(50, 2000))
def test_rows_come_back_whole_and_in_order(tmp_path_factory, sizes, limit):
    folder = tmp_path_factory.mktemp("shards")
    written = write(folder, sizes, limit)
    shards = Shards(folder, folder / "scratch")
    assert (shards.size("train"), shards.info) == (sum(sizes), DataInfo(classes=["kept"], notes=[]))
    np.testing.assert_equal(shards.columns("train"), written)


def test_webdataset_itself_reads_them(tmp_path):
    write(tmp_path, [70, 30])
    urls = sorted(map(str, tmp_path.glob("train-*.tar")))
    records = webdataset.WebDataset(urls, shardshuffle=False).decode()
    assert len(urls) > 1
    assert np.concatenate([record["id.npy"] for record in records]).tolist() == list(range(100))


def test_and_would_write_the_same_bytes(tmp_path):
    columns = write(tmp_path, [5])
    with webdataset.TarWriter(stream := io.BytesIO(), mtime=0) as tar:
        tar.write({"__key__": "0" * 10, **{f"{k}.npy": x for k, x in columns.items()}})
    assert stream.getvalue() == (tmp_path / "train-000000.tar").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:1024]), "truncated to 1,024 of"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"<i8", b"<u8")), "corrupt"),
        (lambda path: path.unlink(), "missing"),
    ],
)
def test_a_damaged_shard_is_named(tmp_path, damage, cause):
    write(tmp_path, [100])
    damage(tmp_path / "train-000001.tar")
    shards = Shards(tmp_path, tmp_path / "scratch")
    for read in (shards.verify, lambda: shards.columns("train")):
        with pytest.raises(InputError, match=rf"train-000001\.tar: {cause}"):
            read()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade"),
        ({"version": None}, "no format version"),
        ({"tables": {"../out": []}}, "cannot name a table"),
    ],
)
def test_a_foreign_manifest_is_refused(tmp_path, change, message):
    write(tmp_path, [5])
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Shards(tmp_path, tmp_path)
