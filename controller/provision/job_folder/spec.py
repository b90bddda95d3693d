"""What to run, and the files that make it a job."""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from provision import records
from provision.records import Record
from provision.remote.script import LIBRARY, script

STATE_FUNCTIONS = script(__file__, "state.sh")


@dataclass(frozen=True)
class Pool:
    """Nodes that are taken to have the same GPUs."""

    name: str
    nodes: tuple[str, ...]
    gpu_type: str | None = None  # the scheduler's word for it
    hints: tuple[str, ...] = ()  # other words that may name the GPU
    avoid: tuple[str, ...] = ()  # nodes that the same request could also land on


@dataclass(frozen=True)
class JobSpec:
    kind: str
    # Names the work, so that a second run, from any laptop, finds this job and does not start another.
    ticket: str
    command: str  # bash
    minutes: int
    pool: Pool | None = None  # where to get one GPU
    cpus: int = 1
    memory_mb: int = 1024
    files: Mapping[str, str] = field(default_factory=dict)
    about: Record = field(default_factory=dict)
    stated: tuple[str, ...] = ()  # of `cpus-per-task` and `mem`, those that the user has given
    agent: tuple[str, str] | None = None  # a Python, and the folder that holds the agent


def new_job_id(kind: str) -> str:
    return f"{kind}-{time.strftime('%y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def folder_script(root: str, job_id: str, files: Mapping[str, str], then: str) -> str:
    """The script `then`, given a `write_job_files` that writes these in their order."""
    pairs = [part for name_and_text in files.items() for part in name_and_text]
    return f"{script(__file__, 'job_folder.sh', ROOT=root, JOB=job_id, FILES=pairs)}\n{then}"


def job_files(spec: JobSpec, folder: str, scheduler: str) -> dict[str, str]:
    python, agent = spec.agent or (None, None)
    wrapper = script(
        __file__,
        "state.sh",
        "wrapper.sh",
        "setup_job.sh",
        JOB_FOLDER=folder,
        LIMIT_S=spec.minutes * 60,
        USES_GPU=spec.pool is not None,
        AGENT_PYTHON=python,
        AGENT_FOLDER=agent,
        AGENT_SETTINGS=json.dumps({"gpus": 1, "interval_s": 5, "name": spec.kind}),
    )
    record = {"kind": spec.kind, "scheduler": scheduler, "pool": spec.pool and spec.pool.name, **spec.about}
    return {
        **spec.files,
        "job.json": records.encode(record),
        "command.sh": spec.command,
        "run.sh": f"#!/bin/bash -l\n{LIBRARY}\n{wrapper}",  # a login shell, for `module`
    }
