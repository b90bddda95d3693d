"""What an earlier job's folder keeps of how it was made."""

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.jobs.job import GIT_FILE, PATCH_FILE, RECIPE_FILE, JobInfo
from provision.jobs.packages import as_it_started
from provision.jobs.tracker import Tracker
from provision.ssh.script import script


@frozen
class KeptJob:
    job: JobInfo
    recipe: Record  # empty for a job from a release that kept none
    manifest: dict[str, str] | None  # of its snapshot, unless that has gone
    is_code_whole: bool
    files: dict[str, str]  # its small files, by name

    @property
    def env(self) -> Record:
        return as_it_started(self.recipe.get("env") or {}, self.job.env_version, self.job.notes)

    def listed(self, key: str) -> list[str]:
        """Its `empty_folders`, or its `edited_data`."""
        return [*records.decode(self.files.get("code.json", "")).get(key, [])]


def read_kept(tracker: Tracker, job: JobInfo) -> KeptJob:
    names = [RECIPE_FILE, "work.json", "code.json", PATCH_FILE, GIT_FILE]
    body = script(
        __file__,
        "../transfer/count_snapshot.sh",
        "kept.sh",
        FOLDER=job.layout.job(job.parent_id),
        NAMES=names,
    )
    output = tracker.remote_at(job.home).run(body).check(f"read the folder of {job.id}")
    files = {name: text.removesuffix(".") for name, text in output.each("file").items()}
    manifest = records.decode(output.section("manifest")).get("files")
    manifest = manifest if manifest is not None and fingerprint(manifest) == job.record["snapshot"] else None
    is_whole = manifest is not None and output.section("count") == str(len(manifest))
    return KeptJob(job, records.decode(files.pop(RECIPE_FILE, "")), manifest, is_whole, files)
