"""A file past its limit is refused before it is read."""

import os
import tracemalloc
import zipfile

import pytest

from sdc.tasks.core.errors import InputError
from sdc.tasks.core.files import read_limited
from sdc.tasks.core.yaml import read_document
from sdc.tasks.datasets.documents import read_tree
from sdc.tasks.datasets.lists import read_lines
from sdc.tasks.studies.captioning.data.words import link_words
from sdc.tasks.studies.vqa.data.language import read_vectors

READERS = {
    "params": read_document,
    "json": read_tree,
    "list": lambda file: [*read_lines(file, str)],
    "words": lambda file: link_words(["dog"], file),
    "vectors": lambda file: read_vectors(file, ["dog"]),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_huge_file_costs_no_memory(kind, tmp_path):
    (file := tmp_path / "huge").touch()
    os.truncate(file, 2**31 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"huge.*the limit of"):
            READERS[kind](file)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_zipped_file_counts_at_its_unpacked_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/zeros", bytes(9000))
    member = zipfile.Path(tmp_path / "a.zip", "folder/zeros")
    assert read_limited(member, 9000) == bytes(9000)
    with pytest.raises(InputError, match="folder/zeros: larger than the limit of 8,999 bytes"):
        read_limited(member, 8999)
