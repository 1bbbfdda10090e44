"""Resumable job execution with a journal, on local workers or a Dask cluster."""

from manywatt.runs.journal import Journal
from manywatt.runs.runner import Runner, run_jobs

__all__ = ["Journal", "Runner", "run_jobs"]
