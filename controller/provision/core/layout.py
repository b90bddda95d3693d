"""Where things are under the root on a cluster. docs/architecture.md draws the tree."""

from provision.core.frozen import frozen


@frozen
class Layout:
    root: str

    @property
    def conda(self) -> str:
        return f"{self.root}/conda-base"

    @property
    def cache(self) -> str:
        return f"{self.root}/package-cache"

    @property
    def uploads(self) -> str:
        return f"{self.cache}/uploads"

    def agent(self, version: str) -> str:
        return f"{self.root}/agent/{version}"

    def image(self, image_id: str) -> str:
        return f"{self.root}/images/{image_id}"

    def job(self, job_id: str) -> str:
        return f"{self.root}/jobs/{job_id}"

    @property
    def caches(self) -> str:
        return f"{self.root}/caches"

    @property
    def tools(self) -> str:
        return f"{self.root}/tools"

    @property
    def excluded(self) -> str:
        return f"{self.root}/excluded"

    def rules(self, scheduler: str) -> str:
        return f"{self.root}/{scheduler}-rules.json"

    def project(self, name: str) -> str:
        return f"{self.root}/projects/{name}"

    def project_note(self, name: str, kind: str) -> str:
        return f"{self.root}/projects/.{name}.{kind}"

    def snapshots(self, project: str) -> str:
        return f"{self.root}/snapshots/{project}"

    def env(self, name: str) -> str:
        return f"{self.root}/envs/{name}"

    def version(self, name: str, version: str) -> str:
        return f"{self.env(name)}/versions/{version}"

    def prefix(self, name: str, version: str) -> str:
        return f"{self.version(name, version)}/env"
