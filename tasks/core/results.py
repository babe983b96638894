"""results/<experiment>: how it is written, and read back by the report and the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Generic, TypeVar, cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .errors import InputError
from .files import FORMAT_VERSION, check_version, read_bytes, read_json
from .old_formats import upgrade_audit, upgrade_study
from .settings import DataInfo, unswept
from .study import Study

RUNS, ATTENTION, SUMMARY = "runs.parquet", "attention.parquet", "summary.json"
HEADLINE = "headline.json"
DETAILS, ABOUT = "details", "experiment.json"
VERSION_KEY = b"sdc.version"

Info = TypeVar("Info", bound=DataInfo, covariant=True)


class Detail(StrEnum):
    """The tables in details/. Each row also has its run's variant and seed.

    A row of one test example also has its `group`. Earlier results have none, and hold a run's
    means over `n` examples in `CLASSES`, `PARTS`, `KIND` and `HOPS`.
    """

    CURVES = "curves"  # every study: a row for each validation
    SEARCH = "search"  # every study: the last validation at each value of a plug-in's parameter
    CLASSES = "classes"  # classifiers: each test example's label and scores
    GALLERY = "gallery"  # every study: drawn examples of each outcome
    EXAMPLES = "examples"  # pictures and pairs: the first few, with their maps
    QUERIES = "queries"  # every study: each test query's scores, beside its rivals'
    THRESHOLDS = "thresholds"  # mosaics: the share above each weight on the foreground
    PLANE = "plane"  # mosaics: focus and answer over the plane
    WORDS = "words"  # captioning: each linked word's scores; VQA: each word's weights
    CAPTIONS = "captions"  # captioning: what was said of each image
    STRIPS = "strips"  # captioning: the first few, word by word
    PAIRS = "pairs"  # change: each pair's scores
    PARTS = "parts"  # pooling: the weight on each part of each picture
    KIND = "kind"  # VQA: each question's kind and scores
    HOPS = "hops"  # VQA: the same with its hops
    RECONSTRUCTIONS = "reconstructions"  # capsules: the first few, drawn again
    SUBGROUPS = "subgroups"  # guide: each test example's subgroup and scores


ATTENTION_SCHEMA = pa.schema(
    {
        "variant": pa.string(),
        "seed": pa.int64(),
        "id": pa.int64(),
        "query": pa.int64(),
        "group": pa.int64(),  # examples that share one were not sampled apart
        "grid": pa.list_(pa.int64()),
        "attention": pa.list_(pa.float32()),
        "evidence": pa.list_(pa.float32()),
        "label": pa.int64(),
        "prediction": pa.int64(),
        "word": pa.string(),  # of a caption
    }
)


def out_of_date(name: str, changes: Sequence[str]) -> str:
    return f"{name} is out of date: {'; '.join(changes)}. `sdc run {name}` brings it up to date."


def write_table(
    path: Path | IO[bytes], frame: pd.DataFrame, schema: pa.Schema | None = None
) -> None:
    """NaN, an undefined score, is stored as null, as is a column that only the schema has."""
    if schema and frame.empty:
        table = schema.empty_table()
    else:
        if schema:
            frame = frame.assign(**{name: None for name in schema.names if name not in frame})
        table = pa.Table.from_pandas(frame, schema, preserve_index=False)
    pq.write_table(table.replace_schema_metadata({VERSION_KEY: str(FORMAT_VERSION)}), path)


def read_table(path: Path) -> pd.DataFrame:
    return parse_table(read_bytes(path), path)


def parse_table(content: bytes, path: Path | str) -> pd.DataFrame:
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: damaged Parquet ({error}).") from error
    version = (table.schema.metadata or {}).get(VERSION_KEY, b"")
    check_version(int(version) if version.isdigit() else None, path)
    return table.to_pandas()


def read_audit(folder: Path) -> dict[str, Any]:
    """Read an audit's summary."""
    return upgrade_audit(read_json(folder / SUMMARY))


@dataclass(frozen=True)
class Results(Generic[Info]):
    folder: Path
    changes: tuple[str, ...] = ()  # since they were made, which put them out of date
    rescored: bool = False  # from runs that earlier code trained

    @property
    def name(self) -> str:
        return self.folder.name

    def exists(self) -> bool:
        return (self.folder / SUMMARY).exists()

    @cached_property
    def about(self) -> dict[str, Any]:
        """The study, its `data` and `train` settings, the shards' `info`, and what trained it."""
        return read_json(self.folder / DETAILS / ABOUT)

    @property
    def notice(self) -> str:
        """What whoever shows them must say first, if anything."""
        sentences = [out_of_date(self.name, self.changes)] if self.changes else []
        if self.caveat:
            sentences.append(self.caveat)
        if self.rescored:
            trained = (x for case in self.parts for x in case.about["environments"])
            releases = " and ".join(sorted({x["sdc-bench"] for x in trained}))
            sentences.append(
                f"Rescored: SDC Bench {releases} trained these runs, with earlier code."
            )
        return " ".join(sentences)

    @property
    def study(self) -> Study:
        return Study(self.about["study"])

    @cached_property
    def info(self) -> Info:
        kind = cast(type[Info], self.study.settings.Info)
        return kind.from_json(self.about["info"], self.folder / DETAILS / ABOUT)

    @cached_property
    def conclusions(self) -> dict[str, Any]:
        """All of summary.json, with what the study adds to it."""
        return upgrade_study(read_json(self.folder / SUMMARY))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """variant -> split -> metric -> mean, low and high; and variant -> "runs" -> counts."""
        return self.conclusions["variants"]

    @cached_property
    def differences(self) -> dict[str, Any]:
        """variant -> metric -> its difference from `about["baseline"]`."""
        return self.conclusions.get("differences", {})

    @cached_property
    def cases(self) -> dict[float, "Results"]:
        """A sweep's results at each value. It has no `summary` or details of its own."""
        cases = [Results(self.folder / DETAILS / name) for name in self.about.get("cases", ())]
        return {case.about["data"][self.about["swept"]]: case for case in cases}

    @cached_property
    def runs(self) -> pd.DataFrame:
        return read_table(self.folder / RUNS)

    def has(self, detail: str) -> bool:
        return (self.folder / DETAILS / f"{detail}.parquet").exists()

    def detail(self, name: str) -> pd.DataFrame:
        return read_table(self.folder / DETAILS / f"{name}.parquet")

    def estimate(self, variant: str, metric: str, split: str = "test") -> dict[str, Any]:
        """`mean`, `low` and `high`. Each is None for a metric that these results lack."""
        return self.summary[variant][split].get(metric) or dict.fromkeys(("mean", "low", "high"))

    def mean(self, variant: str, metric: str, split: str = "test") -> float:
        mean = self.estimate(variant, metric, split)["mean"]
        return float("nan") if mean is None else mean

    @property
    def judged(self) -> bool:
        return all("verdicts" in x for case in self.parts for x in case.summary.values())

    @property
    def caveat(self) -> str | None:
        """Say why its verdicts should not be quoted, if there is a reason."""
        return next(filter(None, (x.conclusions.get("caveat") for x in self.parts)), None)

    @property
    def seeds_alone(self) -> str | None:
        """If its intervals do not count the test examples, say what kind of results these are."""
        return next(filter(None, (x.conclusions.get("seeds_alone") for x in self.parts)), None)

    @property
    def parts(self) -> list["Results"]:
        """A sweep's cases, or else itself."""
        return [*self.cases.values()] or [self]

    def role(self, variant: str) -> str | None:
        return self.about.get("variants", {}).get(variant, {}).get("role")

    def label(self, variant: str) -> str:
        """Such as "SM-2", or "Oracle-2 (supervised)", with the user's name for it if any."""
        role, name = self.role(variant), self.about.get("variants", {}).get(variant, {}).get("name")
        shown = name + variant.removeprefix(unswept(variant)) if name else variant
        return f"{shown} ({role})" if role else shown

    @property
    def contenders(self) -> list[str]:
        """The scored variants but for the yardsticks, unless there are only those."""
        return [x for x in self.scored_variants if not self.role(x)] or self.scored_variants

    @property
    def chosen(self) -> str:
        """The contender that a user would pick, the best on validation. Every headline is of it."""
        metric = self.study.settings.Train.SELECTED_ON
        choose = min if metric == "loss" else max
        return choose(self.contenders, key=lambda x: self.mean(x, metric, "validation"))

    @property
    def scored_variants(self) -> list[str]:
        """Those with at least one run that is ok."""
        return [variant for variant, entry in self.summary.items() if entry["runs"]["ok"]]
