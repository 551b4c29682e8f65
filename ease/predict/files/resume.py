"""Recognising what an earlier run of the same command has finished."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ease.core.errors import EaseError
from ease.core.files import code_checksum, fingerprint, is_same_file, write_bytes
from ease.geometry.summary import CloudSummary
from ease.io import open_cloud
from ease.io.edits import is_unedited
from ease.io.marks import has_table_columns, is_ours
from ease.io.table import SEGMENT_FIELDS, table_path
from ease.model.file import EMBEDDED, embedded_path
from ease.predict.files.options import Options
from ease.predict.files.survey import FileSurvey

_KEY_DIGITS = 16
_START_FILE = "start.safetensors"


def job_key(survey: FileSurvey, options: Options) -> str:
    """Changes with the inputs, the model, the options and ease itself. An input that is its own
    output changes when it is finished, so only its name counts."""
    names = [options.model] if options.model else EMBEDDED
    models = [embedded_path(name) if name in EMBEDDED else Path(name) for name in names]
    copied = [path for path, out in survey.outputs.items() if not is_same_file(path, out)]
    choices = replace(options, table=False, device="", overwrite=False, separate=False)
    inputs = [path.name for path in survey.outputs]
    return fingerprint(code_checksum(), [*models, *copied], inputs, choices)[:_KEY_DIGITS]


def survey_key(job: str, *result: np.ndarray) -> str:
    """For the stamp. It covers the result, since a second run need not number objects alike."""
    checksum = 0
    for values in result:
        checksum = zlib.crc32(values.tobytes(), checksum)
    return f"{job}-{checksum:08x}"


def finished_outputs(survey: FileSurvey, job: str) -> dict[Path, str]:
    """The survey key of each input's output, if this job wrote it and it is still unedited."""
    keys = {}
    for path, out in survey.outputs.items():
        with suppress(EaseError, OSError):
            written = survey.open(path) if is_same_file(path, out) else open_cloud(out)
            key, whole = written.stamp.survey or "", written.own_columns.keys() >= {*SEGMENT_FIELDS}
            if key.startswith(job) and whole and not written.stamp.subset and is_unedited(written):
                keys[path] = key
    return keys


def is_complete(survey: FileSurvey, finished: dict[Path, str], table: bool) -> bool:
    tables = map(table_path, survey.outputs.values() if table else ())
    has_tables = all(is_ours(path, has_table_columns) for path in tables)
    return len(finished) == len(survey) and len(set(finished.values())) == 1 and has_tables


@dataclass(frozen=True)
class SurveyStart:
    """A survey as it was before any file was written, since --classify in place changes it."""

    job: str
    versions: np.ndarray  # int64 [files, 2]: size and time of change
    summary: CloudSummary

    @classmethod
    def of(cls, survey: FileSurvey, job: str) -> Self:
        return cls(job, _versions(survey), survey.summary)

    @classmethod
    def load(
        cls, folder: Path, survey: FileSurvey, job: str, finished: dict[Path, str]
    ) -> Self | None:
        """None unless it is this job's, and only this job has changed the inputs since."""
        with suppress(OSError, SafetensorError), safe_open(folder / _START_FILE, "np") as file:
            if file.metadata()["job"] == job:
                versions, points, extremes, count = map(
                    file.get_tensor, ("versions", "points", "extremes", "count")
                )
                unchanged = (versions == _versions(survey)).all(axis=1)
                if (unchanged | [path in finished for path in survey.outputs]).all():
                    return cls(job, versions, CloudSummary(points, extremes, int(count[0])))
        return None

    @property
    def key(self) -> str:
        return survey_key(self.job, self.versions)

    def save(self, folder: Path) -> None:
        arrays = {
            "versions": self.versions,
            "points": np.ascontiguousarray(self.summary.points),
            "extremes": np.ascontiguousarray(self.summary.extremes),
            "count": np.array([self.summary.count]),
        }
        write_bytes(folder / _START_FILE, safetensors.numpy.save(arrays, {"job": self.job}))


def _versions(survey: FileSurvey) -> np.ndarray:
    return np.array([(s.st_size, s.st_mtime_ns) for s in map(Path.stat, survey.outputs)], np.int64)
