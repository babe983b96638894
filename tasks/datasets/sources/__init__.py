"""The sources that `download` knows, and their settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from ...core.settings import Limits
from . import generated

RECEIPT = "source.json"  # marks a folder as ours, and so safe to replace


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    # The address of a folder with the official files. Their checksums still apply.
    mirror: Annotated[str, Limits(pattern=r"^https?://\S+$")] | None = None


class RemoteFile(NamedTuple):
    name: str  # its path from the source's address
    size: int
    checksum: str  # "<algorithm>:<hex digits>"

    def place_in(self, cache: Path) -> Path:
        return cache / self.checksum.partition(":")[2][:16] / self.name

    def lacking_in(self, cache: Path) -> int:
        """Bytes that are still to come."""
        whole = self.place_in(cache)
        there = (x.stat().st_size for x in whole.parent.glob(f"{whole.name}*"))
        return self.size - max(there, default=0)


@dataclass(frozen=True, kw_only=True)
class Source:
    url: str = ""
    files: tuple[RemoteFile, ...] = ()
    query: str = ""  # after each file's address, but not a mirror's
    generate: Callable[[Path], None] | None = None


def holds_own_copy(folder: Path) -> bool:
    """Whether a source's folder has files that the user put there. DVC would delete them."""
    return folder.is_dir() and any(folder.iterdir()) and not (folder / RECEIPT).exists()


_GITHUB = "https://raw.githubusercontent.com"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_NORB_TRAINING = "smallnorb-5x46789x9x18x6x2x96x96-training"
_NORB_TESTING = "smallnorb-5x01235x9x18x6x2x96x96-testing"

SOURCES = {
    "gaussians": Source(generate=generated.write_gaussians),
    "line": Source(generate=generated.write_line),
    **{
        f"error-mode-{number}": Source(generate=partial(generated.write_error_mode, number))
        for number in (1, 2, 3)
    },
    "digits": Source(generate=generated.write_digits),
    "shapes": Source(generate=generated.write_shapes),
    "shape-pairs": Source(generate=generated.write_shape_pairs),
    "marked-shapes": Source(generate=generated.write_marked_shapes),
    "masked-shapes": Source(generate=generated.write_masked_shapes),
    "shape-questions": Source(),  # no files: its scenes are drawn as they are sharded
    "mnist": Source(
        url="https://ossci-datasets.s3.amazonaws.com/mnist/",
        files=(
            RemoteFile(
                "train-images-idx3-ubyte.gz", 9912422, "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"
            ),
            RemoteFile("train-labels-idx1-ubyte.gz", 28881, "md5:d53e105ee54ea40749a09fcbcd1e9432"),
            RemoteFile(
                "t10k-images-idx3-ubyte.gz", 1648877, "md5:9fb629c4189551a2d022fa330f9573f3"
            ),
            RemoteFile("t10k-labels-idx1-ubyte.gz", 4542, "md5:ec29112dd5afa0611ce80d1b7f02629c"),
        ),
    ),
    "fashion-mnist": Source(
        url="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        files=(
            RemoteFile(
                "train-images-idx3-ubyte.gz", 26421880, "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d"
            ),
            RemoteFile("train-labels-idx1-ubyte.gz", 29515, "md5:25c81989df183df01b3e8a0aad5dffbe"),
            RemoteFile(
                "t10k-images-idx3-ubyte.gz", 4422102, "md5:bef4ecab320f06d8554ea6380940ec79"
            ),
            RemoteFile("t10k-labels-idx1-ubyte.gz", 5148, "md5:bb300cfdad3c16e7a12a480ee83cd310"),
        ),
    ),
    "svhn": Source(
        url="http://ufldl.stanford.edu/housenumbers/",
        files=(
            RemoteFile("train_32x32.mat", 182040794, "md5:e26dedcc434d2e4c54c9b2d4a06d8373"),
            RemoteFile("test_32x32.mat", 64275384, "md5:eb5a983be6a315427106f1b164d9cef3"),
        ),
    ),
    "smallnorb": Source(
        url="https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/",
        files=(
            RemoteFile(
                f"{_NORB_TRAINING}-dat.mat.gz",
                131896188,
                "sha256:5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
            ),
            RemoteFile(
                f"{_NORB_TRAINING}-cat.mat.gz",
                348,
                "sha256:2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
            ),
            RemoteFile(
                f"{_NORB_TESTING}-dat.mat.gz",
                130799817,
                "sha256:cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
            ),
            RemoteFile(
                f"{_NORB_TESTING}-cat.mat.gz",
                347,
                "sha256:ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
            ),
        ),
    ),
    "cifar10": Source(
        url=_TORONTO,
        files=(
            RemoteFile(
                "cifar-10-binary.tar.gz",
                170052171,
                "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
    "cifar100": Source(
        url=_TORONTO,
        files=(
            RemoteFile(
                "cifar-100-binary.tar.gz",
                168513733,
                "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
            ),
        ),
    ),
    "cub": Source(
        url="https://data.caltech.edu/records/65de6-vp158/files/",
        query="?download=1",
        files=(
            RemoteFile(
                "CUB_200_2011.tgz",
                1150585339,
                "sha256:0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
            ),
        ),
    ),
    "pets": Source(
        url="https://www.robots.ox.ac.uk/~vgg/data/pets/data/",
        files=(
            RemoteFile("images.tar.gz", 791918971, "md5:5c4f3ee8e5d25df40f4fd59a7f44e54c"),
            RemoteFile("annotations.tar.gz", 19173078, "md5:95a8c909bbe2e81eed6a22bccdf3f68f"),
        ),
    ),
    "xquad": Source(
        url=f"{_GITHUB}/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/",
        files=(
            RemoteFile(
                "xquad.en.json",
                609383,
                "sha256:e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29",
            ),
        ),
    ),
    "reviews": Source(
        url=f"{_GITHUB}/acmi-lab/counterfactually-augmented-data/"
        "6f232a1d2a11462a30ce08fb4825b734ab30828e/sentiment/combined/paired/",
        files=(
            RemoteFile(
                "test_paired.tsv",
                907811,
                "sha256:9534b20850205c59015b313983cae7afb31c54c04ffcbd19cea7f1bce5011275",
            ),
        ),
    ),
    "spoken-digits": Source(
        url="https://github.com/Jakobovski/free-spoken-digit-dataset/archive/",
        files=(
            RemoteFile(
                "v1.0.9.tar.gz",
                11975353,
                "sha256:8bc44cde129d505cbbb6b365c09f80c663f2aa77578afc634e6141a2f87100c0",
            ),
        ),
    ),
    "coco": Source(
        url="http://images.cocodataset.org/",
        files=(
            RemoteFile(
                "annotations/annotations_trainval2017.zip",
                252907541,
                "sha256:113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
            ),
            RemoteFile(
                "zips/val2017.zip",
                815585330,
                "sha256:4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
            ),
            RemoteFile(
                "zips/train2017.zip",
                19336861798,
                "sha256:69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
            ),
        ),
    ),
}


def download_size(source: str | None) -> int:
    return sum(file.size for file in SOURCES[source].files) if source else 0
