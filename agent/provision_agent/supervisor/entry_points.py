"""What the agent offers to trainers that look for plugins."""

# It ends a job's PYTHONPATH. Python finds the entry points in a wheel there, and pip does not list it as installed.
ARCHIVE = "provision_agent-0+job-py3-none-any.whl"
_FACTORY = "provision = provision_agent.training.lightning_plugin:callbacks"
FILES = {
    "provision_agent-0+job.dist-info/METADATA": "Metadata-Version: 2.1\nName: provision-agent\nVersion: 0+job\n",
    "provision_agent-0+job.dist-info/entry_points.txt": "".join(
        f"[{package}.callbacks_factory]\n{_FACTORY}\n"
        for package in ("lightning.pytorch", "pytorch_lightning")
    ),
}
