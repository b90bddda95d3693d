"""The alert rules, under `promtool test rules`. No lab is needed."""

import json
import subprocess

import pytest
from ruamel.yaml import YAML

from provision.core.home import shipped_folder
from provision_agent import faults

RULES = shipped_folder("grafana") / "alerts.yaml"
JOB = {"cluster": "c", "job_id": "j", "node": "n"}
MINUTES = 30  # there is a sample each minute, and the alerts are looked at after the last


def series(name, values, **labels):
    """A number stands for the whole time. Anything else is in promtool's notation."""
    labels = JOB | ({"gpu": "0"} if name.startswith("gpu_") else {}) | labels
    selector = ",".join(f'{label}="{value}"' for label, value in labels.items() if value)
    values = values if isinstance(values, str) else f"{values}+0x{MINUTES}"
    return {"series": f"provision_{name}{{{selector}}}", "values": values}


def given(**values):
    return [series(name, each) for name, each in values.items()]


def checks(values, reachable=None):
    return [
        series("health_status", values, check="job_agent", node=""),
        series("health_status", reachable or values, check="reachable", node="", job_id=""),
    ]


def heartbeats(values):
    return given(agent_heartbeat_timestamp_seconds=values)


def heat(celsius):
    return given(gpu_temperature_celsius=celsius, gpu_slowdown_temperature_celsius=89)


def link(width, load):
    return given(gpu_pcie_link_width=width, gpu_pcie_max_link_width=16, gpu_utilization_ratio=load)


def pause(silence, longest, idle, used=1):
    return given(
        training_silence_seconds=silence,
        training_longest_pause_seconds=longest,
        gpu_idle_seconds=idle,
        job_gpu_used=used,
    )


def deadline(remaining):
    limits = given(job_start_timestamp_seconds=0, job_time_limit_seconds=7200)
    return [*limits, *heartbeats("0+60x30"), *given(training_remaining_seconds=remaining)]


def xid(number, values="_x29 1", **labels):
    return [series("gpu_xid_errors_total", values, xid=number, **labels)]


# What is read, and every alert that must then be firing.
CASES = {
    "a sound job": (
        [
            *given(gpu_up=1, job_gpus=2, job_visible_gpus=2, gpu_ecc_uncorrected_errors_total=0),
            *given(gpu_remap_failed=0, gpu_remap_pending=0, training_diverged=0),
            *heat(70),
            *link(16, 0.9),
            *pause(1, 30, 0),
            *deadline("3600-60x30"),
            *checks(0),
        ],
        [],
    ),
    "lost": (given(gpu_up="1+0x28 0 0"), ["GpuLost"]),
    "lost, and the job died of it": (given(gpu_up="1+0x20 0 stale"), ["GpuLost"]),
    "lost, and back": (given(gpu_up="0+0x25 1+0x4"), []),
    "missing": (given(job_gpus=2, job_visible_gpus=1), ["GpuMissing"]),
    "mismatch": (
        [series("node_driver_error", 1, reason="Driver/library version mismatch")],
        ["GpuDriverFailed"],
    ),
    "no driver": (
        [series("node_driver_error", 1, reason="Not Loaded"), *given(job_gpus=1)],
        ["GpuDriverFailed"],
    ),
    "no driver, and no GPU": ([series("node_driver_error", 1, reason="Not Loaded"), *given(job_gpus=0)], []),
    "ECC, seen by two agents": (
        [series("gpu_ecc_uncorrected_errors_total", 2, job_id=job) for job in ("j", "")],
        ["GpuUncorrectedEcc"],
    ),
    "corrected ECC": (given(gpu_ecc_corrected_errors_total="0+5x30"), []),
    "remap failed": (given(gpu_remap_failed=1), ["GpuRowRemapFailed"]),
    "remap pending": (given(gpu_remap_pending=1), ["GpuRowRemapPending"]),
    **{
        reason: ([series("gpu_throttled", 1, reason=reason)], ["GpuHardwareSlowdown"])
        for reason in faults.HARDWARE_SLOWDOWNS
    },
    "power cap": (
        [series("gpu_throttled", 1, reason=each) for each in ("power_cap", "software_thermal")],
        [],
    ),
    "at the limit": (heat(89), ["GpuTooHot"]),
    "near the limit": (heat(89 - faults.NEAR_LIMIT_CELSIUS), ["GpuNearlyTooHot"]),
    "warm": (heat(88 - faults.NEAR_LIMIT_CELSIUS), []),
    "no limit known": (given(gpu_temperature_celsius=70, gpu_slowdown_temperature_celsius=0), []),
    "narrow and busy": (link(4, faults.BUSY_RATIO), ["GpuPcieNarrow"]),
    "narrow and idle": (link(4, faults.BUSY_RATIO - 0.01), []),
    "narrow and just woken": (link(4, "0+0x29 1"), []),
    "replays": (given(gpu_pcie_replays_total=f"0+0x29 {faults.MANY_REPLAYS}"), ["GpuPcieReplays"]),
    "old replays": (given(gpu_pcie_replays_total=f"900+0x29 {899 + faults.MANY_REPLAYS}"), []),
    "NVLink": (given(gpu_nvlink_errors_total="7+0x29 8"), ["GpuNvlinkErrors"]),
    "old NVLink errors": (given(gpu_nvlink_errors_total=7), []),
    **{f"Xid {number}": (xid(number), ["GpuXidCritical"]) for number in faults.CRITICAL_XIDS},
    **{f"Xid {number}": (xid(number), ["GpuXidWarning"]) for number in faults.WARNING_XIDS},
    **{f"Xid {number}": (xid(number), ["JobXid"]) for number in faults.PROGRAM_XIDS},
    "a stranger's Xid 13": (xid(13, job_id=""), []),
    "an Xid that ended its job": (xid(79, "_x24 1 stale"), ["GpuXidCritical"]),
    "never used": (given(gpu_idle_seconds=900, job_gpu_used=0), ["JobGpuNeverUsed"]),
    "training on the CPU": (pause(1, 5, 900, used=0), ["JobGpuNeverUsed"]),
    "starting": (given(gpu_idle_seconds=899, job_gpu_used=0), []),
    "idle": (given(gpu_idle_seconds=900, job_gpu_used=1), ["JobGpuIdle"]),
    "one GPU of two idle": (
        [*given(gpu_idle_seconds=900, job_gpu_used=1), series("gpu_idle_seconds", 0, gpu="1")],
        [],
    ),
    "an idle bare node": (
        [series("gpu_idle_seconds", 9000, job_id=""), series("job_gpu_used", 0, job_id="")],
        [],
    ),
    "idle, but stepping": (pause(10, 30, 2000), []),
    "stalled": (pause(901, 30, 901), ["JobStalled"]),
    "a long evaluation": (pause(2000, 30, 0), []),
    "a pause like the earlier ones": (pause(2000, 700, 2000), []),
    "a pause far beyond them": (pause(2101, 700, 2101), ["JobStalled"]),
    "diverged": (given(training_diverged=1), ["JobDiverged"]),
    "memory": (given(job_memory_used_bytes=90, job_memory_limit_bytes=100), ["JobMemoryNearLimit"]),
    "enough memory": (given(job_memory_used_bytes=89, job_memory_limit_bytes=100), []),
    "too slow": (deadline("9000-60x30"), ["JobWillNotFinish"]),
    "a close thing": (deadline("7300-60x30"), []),
    "a wild first estimate": (deadline("_x25 9000+0x5"), []),
    "silent": ([*heartbeats("0+60x10"), *checks(0)], ["JobAgentSilent"]),
    "ended": ([*heartbeats("0+60x10 stale"), *checks("0+0x10", reachable="0+0x30")], []),
    "the laptop sleeps": ([*heartbeats("0+60x10"), *checks("0+0x10"), *pause("0+60x10", 30, "0+60x10")], []),
    "the laptop has just woken": ([*heartbeats("0+60x10"), *checks("0+0x10 _x17 0+0x2")], []),
    "unreachable": ([*heartbeats("0+60x10"), *checks(0, reachable="2+0x30")], ["HealthCheckCritical"]),
    "a check warns": ([series("health_status", 1, check="quota")], ["HealthCheckWarning"]),
    "a check cannot tell": ([series("health_status", -1, check="quota")], []),
}


@pytest.fixture
def promtool(program):
    def run(*arguments):
        done = subprocess.run([program.with_name("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_each_condition_fires_its_own_alert_once_and_no_other(promtool, write):
    """Each case is a cluster of its own."""
    readings = [
        each | {"series": each["series"].replace('cluster="c"', f'cluster="{name}"')}
        for name, (own, _) in CASES.items()
        for each in own
    ]
    expectations = [
        {
            "expr": f'count by (alertname) (ALERTS{{alertstate="firing", cluster="{name}"}})',
            "eval_time": f"{MINUTES}m",
            "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in alerts],
        }
        for name, (_, alerts) in CASES.items()
    ]
    test = {"interval": "1m", "input_series": readings, "promql_expr_test": expectations}
    plan = write("plan.json", json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in promtool("test", "rules", plan)
    rules = {rule["alert"] for group in YAML(typ="safe").load(RULES)["groups"] for rule in group["rules"]}
    assert {alert for _, alerts in CASES.values() for alert in alerts} == rules


def test_a_programs_xid_names_the_job_and_no_node(promtool, write):
    expected = {
        "exp_labels": {"cluster": "c", "job_id": "j", "xid": "31", "severity": "warning", "check": "job_xid"},
        "exp_annotations": {"summary": "Job j caused Xid 31, which points to its own code"},
    }
    alert = {"eval_time": f"{MINUTES}m", "alertname": "JobXid", "exp_alerts": [expected]}
    test = {"interval": "1m", "input_series": xid(31), "alert_rule_test": [alert]}
    plan = write("plan.json", json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in promtool("test", "rules", plan)


def test_the_lab_servers_configuration_loads_the_rules(promtool):
    assert "1 rule files found" in promtool("check", "config", RULES.with_name("prometheus.yml"))
