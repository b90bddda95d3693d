"""Each figure beside its peer's, in one run: python -m benchmarks [NAME...]."""

import sys

from benchmarks import agent, jobs, logs, moves, projects, provisioning, relay, runs, srunx, transfer

BENCHMARKS = {
    "help": provisioning.help_text,
    "install": provisioning.install,
    "rerun": provisioning.rerun,
    "submit": jobs.submit,
    "srunx": srunx.submit,
    "locked": projects.locked,
    "gpus": jobs.gpus,
    "moves": moves.waits,
    "runs": runs.table,
    "history": runs.history,
    "pull": transfer.pull,
    "agent": agent.cost,
    "parse": logs.parse,
    "soak": agent.soak,
    "log": agent.log_calls,
    "slowdown": agent.slowdown,
    "latency": relay.latency,
    "catch-up": relay.catch_up,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"there is no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
