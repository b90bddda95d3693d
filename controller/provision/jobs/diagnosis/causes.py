"""The ways that a training job goes wrong: how each shows in a log, and what to change."""

from dataclasses import dataclass
from typing import Literal

# root: explains whatever follows it, and may leave the exit status 0. ending: what the scheduler did.
# error: a known way to die. vague: says more than nothing. quiet: the job goes on, to no purpose.
Kind = Literal["root", "ending", "error", "vague", "quiet"]


@dataclass(frozen=True)
class Cause:
    name: str
    kind: Kind
    signs: str  # a pattern, whose first group fills the {} of the summary
    summary: str
    advice: str


_REBUILD = "Run `provision --refresh` to install the build that fits, and let the job use that environment."

CAUSES = [
    Cause(
        "driver_too_old",
        "root",
        r"NVIDIA driver on your system is too old|CUDA driver version is insufficient|unsupported toolchain",
        "The node's driver is too old for this build of torch, so it could not use the GPU.",
        _REBUILD,
    ),
    Cause(
        "torch_build_lacks_gpu_architecture",
        "root",
        r"no kernel image is available|is not compatible with the current PyTorch|no longer supports this GPU",
        "This build of torch has no code for that GPU, although it reports CUDA as available.",
        _REBUILD,
    ),
    Cause(
        "torch_build_is_cpu_only",
        "root",
        r"Torch not compiled with CUDA enabled",
        "This build of torch is for CPUs only.",
        _REBUILD,
    ),
    Cause(
        "module_command_missing",
        "root",
        r"\b(?:module|ml): (?:command )?not found",
        "The script's shell has no `module` command, so nothing was loaded.",
        "Start the script with `#!/bin/bash -l`, or submit it with `provision submit`, which does the same.",
    ),
    Cause(
        "module_unknown",
        "root",
        r"following module\(s\) are unknown|Unable to locate a modulefile",
        "A module that the script loads does not exist on this cluster.",
        "Find its present name with `module avail`, or drop the line and use provision's environment.",
    ),
    Cause(
        "environment_not_activated",
        "root",
        r"\b(?:conda|activate|source): (?:command not found|not found|No such file)|Run 'conda init'"
        r"|not been properly configured to use 'conda activate'|EnvironmentNameNotFound|Could not find conda env",
        "The script's own environment was not activated.",
        "Check its name, and source conda.sh first; or remove the line, and provision's environment is used.",
    ),
    Cause(
        "time_limit",
        "ending",
        r"DUE TO TIME LIMIT",
        "It reached its time limit.",
        "--from JOB goes on from what it saved. Raise --time, or save on a signal and use --requeue N.",
    ),
    Cause(
        "preempted",
        "ending",
        r"DUE TO PREEMPTION",
        "A job of higher priority took its place.",
        "Save checkpoints and submit with --requeue N, or use a partition that does not preempt.",
    ),
    Cause(
        "node_failure",
        "ending",
        r"DUE TO NODE FAILURE",
        "Its node went down under it.",
        "Submit it again; --from JOB starts on what it had saved.",
    ),
    Cause(
        "host_out_of_memory",
        "error",
        r"oom[-_]kill|OOM Killed|Exceeded job memory limit|DefaultCPUAllocator: (?:can't|not enough)|\bMemoryError\b",
        "It ran out of the node's memory (RAM, not the GPU's).",
        "Raise --mem, or use fewer data loader workers: each holds its own copy of the data set.",
    ),
    Cause(
        "gpu_out_of_memory",
        "error",
        r"CUDA out of memory|CUDA error: out of memory|CUBLAS_STATUS_ALLOC_FAILED",
        "It ran out of GPU memory.",
        "Lower the batch size, use mixed precision or gradient checkpointing, or take a larger --gpu-type.",
    ),
    Cause(
        "shared_memory_full",
        "error",
        r"insufficient shared memory|unable to write to file </torch_",
        "The data loader's workers filled the shared memory.",
        "Lower num_workers or prefetch_factor, or raise --mem.",
    ),
    Cause(
        "disk_full",
        "error",
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing",
        "The disk, or your quota on it, is full.",
        "Keep fewer checkpoints, run `provision clean`, or set `root` to a roomier volume.",
    ),
    Cause(
        "gpu_fault",
        "error",
        r"uncorrectable ECC|fallen off the bus|Driver/library version mismatch|CUDA unknown error|busy or unavailable",
        "The GPU or its driver is faulty on that node.",
        "Submit it again with --exclude=NODE, and tell the administrators.",
    ),
    Cause(
        "no_gpu",
        "error",
        r"No CUDA GPUs are available|Found no NVIDIA driver|no CUDA-capable device|invalid device ordinal"
        r"|torch\.cuda\.is_available\(\) is False|only supported with GPUs|No supported gpu backend",
        "The program asked for a GPU that the job did not have.",
        "Ask for enough with --gpus, count them from cuda:0, and leave CUDA_VISIBLE_DEVICES as it is.",
    ),
    Cause(
        "index_out_of_range_on_gpu",
        "error",
        r"device-side assert triggered",
        "A GPU kernel was given an index out of range, usually a label or a token.",
        "Run it with --gpus 0, where the error names the line.",
    ),
    Cause(
        "tensors_on_different_devices",
        "error",
        r"Expected all tensors to be on the same device",
        "One tensor was left on another device.",
        "Move it with .to(device), at the traceback's last line.",
    ),
    Cause(
        "port_in_use",
        "error",
        r"[Aa]ddress already in use|EADDRINUSE",
        "Another job on the node has the port that it wanted.",
        "Use $MASTER_PORT, which is free, or --launcher torchrun.",
    ),
    Cause(
        "distributed_failure",
        "vague",
        r"NCCL error|ncclSystemError|collective operation timeout|DistNetworkError",
        "Its processes lost touch with one another.",
        "Look for an earlier error from one rank; if there is none, run with NCCL_DEBUG=INFO.",
    ),
    Cause(
        "missing_python_package",
        "error",
        r"No module named '?([\w.]+)",
        "Python cannot import {}.",
        "Add its package to env.requirements or env.packages in provision.yaml. If it is your own, check .gitignore.",
    ),
    Cause(
        "incompatible_library",
        "error",
        r"undefined symbol|`GLIBC(?:XX)?_[\d.]+' not found|cannot open shared object file|compiled using NumPy 1",
        "A compiled library does not fit the others, or the node.",
        "Drop CUDA modules from the script, and run `provision` to check and repair the environment.",
    ),
    Cause(
        "no_internet",
        "error",
        r"Temporary failure in name resolution|Name or service not known|Network is unreachable|couldn't connect to"
        r"|LocalEntryNotFoundError|OfflineModeIsEnabled|[Oo]ffline mode is enabled|outgoing traffic has been disabled"
        r"|Couldn't reach '|urlopen error|Error downloading |Max retries exceeded with url",
        "It tried to download something, and the node has no internet.",
        "Fetch it first with `provision run`.",
    ),
    Cause(
        "bad_arguments",
        "error",
        r"error: ((?:unrecognized arguments|argument |the following arguments).*)",
        "The program refused its arguments: {}",
        "Correct them; --smoke finds this without a wait in the queue.",
    ),
    Cause(
        "command_not_found",
        "error",
        r"(?<![^\s:])([^\s:]+): (?:command )?not found",
        "There is no command {}.",
        "Check its spelling; a program in the project is run as ./NAME.",
    ),
    Cause(
        "file_not_found",
        "error",
        r"(?:FileNotFoundError.*directory:|can't open file) ('[^']*')",
        "There is no file {} on the cluster.",
        "Check the path; what .gitignore lists is not sent with the code.",
    ),
    Cause(
        "permission_denied",
        "error",
        r"PermissionError.*denied: ('[^']*')",
        "It may not open {}.",
        "Large data from the project's folder is read-only to jobs: change it with `run`, or list it in `datasets`.",
    ),
    Cause(
        "git_repository_missing",
        "error",
        r"fatal: [Nn]ot a git repository|InvalidGitRepositoryError",
        "It asked git about its code, and .git is not sent with a job.",
        "Pass what it needs from here, as in `export COMMIT=$(git rev-parse HEAD)` and --secret COMMIT.",
    ),
    Cause(
        "crashed",
        "vague",
        r"Segmentation fault|SIGSEGV|SIGABRT|Illegal instruction|SIGILL",
        "It crashed in compiled code.",
        "Run it with `python -X faulthandler` to see where.",
    ),
    Cause(
        "killed",
        "vague",
        r"\d Killed\b|^Killed$|SIGKILL|killed by signal: Killed",
        "It was killed, most likely for using too much of the node's memory.",
        "Raise --mem, or use fewer data loader workers.",
    ),
    Cause(
        "python_exception",
        "vague",
        r"^(?:\[\w+\]: )?((?!.*(?:ChildFailed|SignalException))[\w.]*(?:Error|Exception)\b(?::.*|$))",
        "The program raised {}",
        "Correct it; --smoke finds an early error without a wait in the queue.",
    ),
    Cause(
        "cancelled",
        "vague",
        r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED",
        "It was cancelled.",
        "If not by you, ask the administrators; --from JOB starts on what it had saved.",
    ),
    Cause(
        "ran_on_cpu",
        "quiet",
        r"(?i:(?:cuda|gpu)[ ._]?(?:is[ _])?available(?:\(\))?\W{1,4}false|\b(?:using|running on|training on|device)"
        r"(?: device)?[:= ]+'?cpu\b|no GPU (?:found|available|detected)|GPU available but not used)",
        "It ran on the CPU, not on a GPU.",
        "Ask for one with --gpus 1, and move the model and each batch to it with .to('cuda').",
    ),
    Cause(
        "loss_not_finite",
        "quiet",
        r"(?i:loss\W{1,4}(?:nan|inf)\b)",
        "Its loss stopped being a number.",
        "Lower the learning rate, clip the gradients, or use bf16 for fp16.",
    ),
]
BY_NAME = {cause.name: cause for cause in CAUSES}
