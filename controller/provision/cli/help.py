"""How --help looks: commands by task, whole summaries, and examples."""

import click

TASKS = {
    "Set up": ["init", "login", "doctor", "resolve", "env", "clean"],
    "Run jobs": ["gpus", "submit", "jobs", "logs", "wait", "cancel", "explain"],
    "Experiments": ["runs", "compare", "rerun"],
    "Work interactively": ["run", "shell", "open", "tunnel"],
    "Move files": ["push", "pull"],
    "Watch": ["top", "report", "dashboard", "metrics", "health", "agent"],
    "This machine": ["status", "daemon", "completion"],
}
EXAMPLES = {
    "": ["--cluster ab1234@login.example.edu --dry-run", "--cluster prince --requirements requirements.txt"],
    "resolve": ["resolve --gpu gtx1060 --driver 580.95.05"],
    "init": ["init ab1234@login.example.edu", "init --project"],
    "login": ["login prince"],
    "doctor": ["doctor ab1234@login.example.edu"],
    "status": ["status --json"],
    "daemon": ["daemon start", "daemon stop"],
    "daemon start": ["daemon start"],
    "daemon stop": ["daemon stop"],
    "daemon install": ["daemon install"],
    "daemon uninstall": ["daemon uninstall"],
    "env": ["env list"],
    "env list": ["env list --cluster prince"],
    "env show": ["env show", "env show old-project"],
    "env export": ["env export > exact.yml"],
    "env rebuild": ["env rebuild exact.yml"],
    "env rollback": ["env rollback"],
    "env remove": ["env remove old-project"],
    "clean": ["clean --dry-run"],
    "gpus": ["gpus --cluster prince"],
    "submit": ["submit --gpus 1 --time 8h -- python train.py --lr 1e-3", "submit --follow job.sbatch"],
    "rerun": ["rerun train-3fa9c1", "rerun sweep-b71e04 --failed --mem 64G"],
    "runs": ["runs --sort val_loss", "runs train-3fa9c1 --csv"],
    "compare": ["compare train-3fa9c1 train-b71e04"],
    "jobs": ["jobs", "jobs train-3fa9c1"],
    "logs": ["logs -f", "logs -n 50 train-3fa9c1"],
    "wait": ["wait --timeout 2h"],
    "cancel": ["cancel train-3fa9c1"],
    "explain": ["explain", "explain slurm-123.out"],
    "run": ["run --secret HF_TOKEN -- python fetch.py", "run --on gpu -- nvidia-smi"],
    "shell": ["shell --gpus 1 --time 2h --tmux", "shell --job last"],
    "push": ["push data", "push images/ /scratch/ab1234/images"],
    "pull": ["pull", "pull train-3fa9c1 --include '*.pt'"],
    "open": ["open jupyter"],
    "open code": ["open code --gpus 1 --time 3h"],
    "open jupyter": ["open jupyter --gpus 1 --time 3h"],
    "open tensorboard": ["open tensorboard"],
    "open visdom": ["open visdom"],
    "open list": ["open list"],
    "open stop": ["open stop jupyter"],
    "tunnel": ["tunnel 8000 --job last", "tunnel --stop 8000"],
    "metrics": ["metrics export"],
    "metrics export": ["metrics export train-3fa9c1 -o steps.csv"],
    "metrics parse": ["metrics parse slurm-123.out"],
    "metrics rebuild": ["metrics rebuild"],
    "agent": ["agent start --node xgpc3"],
    "top": ["top", "top --once --cluster prince"],
    "report": ["report", "report train-3fa9c1 train-b71e04 --html runs.html"],
    "dashboard": ["dashboard last"],
    "health": ["health", "health --deep"],
    "health history": ["health history --limit 10"],
    "health exclude": ["health exclude gpu7 --for 3d"],
    "health ticket": ["health ticket gpu7"],
    "health notify": ["health notify"],
    "completion": ["completion fish > ~/.config/fish/completions/provision.fish"],
}
_JOB_NOTE = "JOB is an id, a name, the scheduler's id, or `last`."


class GroupedCommands(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str()) for name in names]
            with formatter.section(task):
                formatter.write_dl(rows)


def add_examples(command: click.Command, path: str = "") -> None:
    command.short_help = command.get_short_help_str(limit=1000)  # its first sentence, which is then wrapped
    # \b keeps click from wrapping them.
    command.epilog = "\n".join(["\b", "For example:", *(f"  provision {line}" for line in EXAMPLES[path])])
    if any("JOB" in (each.metavar or each.human_readable_name) for each in command.params):
        command.epilog = f"{_JOB_NOTE}\n\n{command.epilog}"
    for name, inner in getattr(command, "commands", {}).items():
        add_examples(inner, f"{path} {name}".strip())
