"""Write RDPVR's balanced subsets to a directory, one file each."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from rarefit.engine.methods.ensemble import Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.samplers.base import count_rows_to_keep
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.errors import RarefitError, UsageError
from rarefit.io.formats import is_typed_format
from rarefit.io.source_files import Source
from rarefit.messages import format_count
from rarefit.runtime.files import check_outputs, check_outside_directories, get_paths
from rarefit.runtime.parallel import thread_map
from rarefit.runtime.seeds import derive_seed
from rarefit.workflows.resample.job import ResampleJob

logger = logging.getLogger(__name__)

_MIN_NUMBER_DIGITS = 3  # as in subset-001.csv


def write_subsets(job: ResampleJob, ratio: float) -> None:
    """Write subsets with the minority-to-majority `ratio` to the directory `job.output_path`.

    With the same seed and a `ratio` of 1, they are the subsets on which `train` fits the members.
    """
    spec = job.method_spec
    subset_count = spec.method.settings["subsets"]
    if job.output_path in (None, "-") or Path(job.output_path).is_file():
        raise UsageError("rdpvr writes a file for each subset.", "Pass a directory to -o.")
    if isinstance(subset_count, str):
        raise UsageError("subsets=auto needs a model.", "Pass a number, as in rdpvr,subsets=20.")
    check_outside_directories(job.output_path, filter(os.path.isdir, get_paths(job.source)))
    table = job.read_input()
    labeled_table, plan = job.build_plan(table)
    dataset = plan.apply_to_dataset(labeled_table.dataset)
    subset_sizes = count_rows_to_keep(dataset.class_counts, ratio)
    partitioner = replace(
        StratifiedPartitioner.from_minority_size(dataset),
        sizes=tuple(subset_sizes[subset_sizes > 0].tolist()),
    )
    if not partitioner.is_random:
        logger.info("Every subset would hold all the rows, so there is only one.")
        subset_count = 1
    seed = derive_seed(job.seed, len(spec.samplers)) if spec.samplers else job.seed
    ensemble = Ensemble(dataset, spec.learner, partitioner, seed)
    extension = job.requested_format or table.dialect.format
    paths = _prepare_output_paths(Path(job.output_path), subset_count, extension, job.source)
    if is_typed_format(extension):
        job = replace(job, requested_format=extension)

    def write_subset(index: int) -> None:
        rows = np.sort(ensemble.draw_subsets(range(index, index + 1))[0])
        subset_plan = SamplingPlan.from_kept(rows)
        if spec.samplers:
            subset_plan = plan.append_plan(subset_plan)
        job.write_rows(paths[index], table, labeled_table, subset_plan)

    write_subset(0)  # caches the table's record boundaries before the threads need them
    thread_map(write_subset, range(1, subset_count), "Writing subsets")
    logger.info("Wrote %s to %s.", format_count(subset_count, "subset"), job.output_path)
    retained_counts = np.minimum(subset_sizes, labeled_table.class_counts)
    job.log_class_counts(
        labeled_table.schema,
        labeled_table.class_counts,
        retained_counts=retained_counts,
        duplicate_counts=np.zeros_like(retained_counts),
        synthetic_counts=subset_sizes - retained_counts,
    )


def _prepare_output_paths(
    directory: Path, subset_count: int, extension: str, source: Source
) -> list[Path]:
    """Create `directory` and return the subsets' paths. Raise if stale subsets would remain."""
    digits = max(_MIN_NUMBER_DIGITS, len(str(subset_count)))
    paths = [
        directory / f"subset-{number:0{digits}}.{extension}"
        for number in range(1, subset_count + 1)
    ]
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RarefitError(f"cannot create the directory {directory}: {error.strerror}.") from error
    if stale_paths := sorted(set(directory.glob(f"subset-*.{extension}")) - set(paths)):
        raise RarefitError(
            f"{stale_paths[0]} is from another run, and would be mixed up with these subsets.",
            "Remove the old subsets, or pass another directory to -o.",
        )
    check_outputs(paths, [source])
    return paths
