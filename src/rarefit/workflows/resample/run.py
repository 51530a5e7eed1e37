"""Dispatch a resampling job to the subset, streaming or in-memory implementation."""

from dataclasses import replace

from rarefit.engine.samplers.random import RandomSampler
from rarefit.io.formats import resolve_output_format
from rarefit.runtime.files import check_outputs
from rarefit.workflows.resample.job import ResampleJob
from rarefit.workflows.resample.streaming import resample_stream
from rarefit.workflows.resample.subsets import write_subsets


def run_job(job: ResampleJob, ratio: float | None) -> None:
    """Run `job`. Only rdpvr uses `ratio`; samplers have it in `job.method_spec`."""
    if job.method_spec.method.name == "rdpvr":
        write_subsets(job, ratio or 1.0)
        return
    output_format = resolve_output_format(job.output_path, job.requested_format)
    job = replace(job, requested_format=output_format)
    check_outputs([job.output_path], [job.source])
    samplers = job.method_spec.samplers
    if len(samplers) == 1 and isinstance(samplers[0], RandomSampler):
        resample_stream(job, samplers[0])
    else:
        job.run_in_memory(job.read_input())
