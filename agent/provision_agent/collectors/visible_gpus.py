"""Which of a node's GPUs are the job's. Pure."""

from __future__ import annotations


def listed_gpus(visible: str) -> list[str]:
    return [each.strip() for each in visible.split(",") if each.strip() not in ("", "-1", "NoDevFiles")]


def job_gpus(uuids: dict[int, str], visible: str | None) -> list[int]:
    """Which of the GPUs that the driver shows are this job's, if CUDA counts them as the driver does."""
    if visible is None:
        return list(uuids)
    wanted = listed_gpus(visible)
    # Under cgroups a scheduler hides the other GPUs and renumbers the job's from 0.
    if len(wanted) == len(uuids):
        return list(uuids)
    prefixes = tuple(each for each in wanted if each.startswith("GPU-"))
    return [index for index, uuid in uuids.items() if str(index) in wanted or uuid.startswith(prefixes)]
