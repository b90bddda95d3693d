"""Runs compared: one training value against the step, and what each run used."""

from grafana_foundation_sdk.builders import common, table, xychart
from grafana_foundation_sdk.models.common import LegendDisplayMode, LegendPlacement
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.xychart import SeriesMapping, XYShowMode

from tools.dashboards.page import DATASOURCE, NOT_COUNTERS, Panels, Rows, choice, choices, page
from tools.dashboards.panels import QUICK, Column, curve, graph, last, listing, query, transformation

_JOBS = 'cluster=~"$cluster", job_id=~"$job", job_id!=""'
JOBS, BY_JOB = f"{{{_JOBS}}}", "by (cluster, job_id)"
VALUE, STEP = (f'provision_training_metric{{{_JOBS}, name="{name}"}}' for name in ("$metric", "step"))
PARAMETERS = f'provision_job_parameters_info{{{_JOBS}, parameters!=""}}'
MEAN_VALUE = f"avg by (job_id) (avg_over_time({VALUE}[$__interval]))"


def _named(expression: str) -> str:
    """Adds the label `run`: a job's parameters and id, or its id alone if it has none."""

    def names(selector: str, *labels: str) -> str:
        quoted = ", ".join(f'"{label}"' for label in labels)
        joined = f'label_join(last_over_time({selector}[$__range] @ end()), "run", " ", {quoted})'
        return f"group by (job_id, run) ({joined})"

    known = f"{names(PARAMETERS, 'parameters', 'job_id')} or on (job_id) {names(f'provision_job_info{JOBS}', 'job_id')}"
    return f"({expression}) * on (job_id) group_left (run) topk by (job_id) (1, {known})"


def build() -> Dashboard:
    metric = choice("metric", "name", f"provision_training_metric{{{_JOBS}, {NOT_COUNTERS}}}")
    variables = [
        choices("job", "job_id", 'provision_job_info{cluster=~"$cluster"}'),
        metric.current(VariableOption(text="loss", value="loss")),
    ]
    rows: Rows = {"Results": [_against_step(), _summary()], "Over time": _over_time()}
    return page("runs", "Several jobs side by side.", "24h", variables, rows).build()


def _against_step() -> xychart.Panel:
    """Runs from different days share no time, so the step and the value are paired by time, then split by job."""
    step = f"max by (job_id) (avg_over_time({STEP}[$__interval]))"
    paired = [_named(f"{step} and {MEAN_VALUE}"), _named(f"{MEAN_VALUE} and {step}")]
    headings = {"Value #A": "step", "Value #B": "value"}  # the first column left becomes the x axis
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = (
        xychart.Panel()
        .title("$metric against the step")
        .description(
            "Each point is the mean of an interval. Narrow the time range to see short runs in detail."
        )
        .datasource(DATASOURCE)
        .span(24)
        .height(11)
        .interval(QUICK)
        .max_data_points(4000)
        .unit("none")
        .mapping(SeriesMapping.AUTO)
        .series([xychart.XYSeriesConfig()])
        .show(XYShowMode.LINES)
        .legend(legend.placement(LegendPlacement.BOTTOM))
        .targets(
            [query(index, each).range().format(PromQueryFormat.TABLE) for index, each in enumerate(paired)]
        )
        .with_transformation(transformation("merge"))
        .with_transformation(
            transformation("organize", excludeByName={"Time": True, "job_id": True}, renameByName=headings)
        )
        .with_transformation(transformation("partitionByValues", fields=["run"]))
    )
    panel.build().plugin_version = "11.1.0"  # without one, Grafana reads the options as the older panel's
    return panel


def _summary() -> table.Panel:
    def over_range(across: str, within: str, name: str) -> str:
        return f"{across} {BY_JOB} ({within}_over_time(provision_{name}{JOBS}[$__range]))"

    heard, began = (
        over_range("max", "last", name)
        for name in ("agent_heartbeat_timestamp_seconds", "job_start_timestamp_seconds")
    )
    info = f"max by (cluster, job_id, job_name) ({last(f'provision_job_info{JOBS}')})"
    parameters = f"topk {BY_JOB} (1, {last(PARAMETERS)})"
    with_parameters = f"{info} * on (cluster, job_id) group_left (parameters) {parameters}"
    columns = [
        Column("", f"{with_parameters} or on (cluster, job_id) {info}"),
        Column("Last value", f"avg {BY_JOB} ({last(VALUE)})", "none"),
        Column("Lowest", f"min {BY_JOB} (min_over_time({VALUE}[$__range]))", "none"),
        Column("Highest", f"max {BY_JOB} (max_over_time({VALUE}[$__range]))", "none"),
        Column("Steps", f"max {BY_JOB} ({last(STEP)})", "locale"),
        Column("Steps/s", over_range("avg", "avg", "training_steps_per_second")),
        Column("Run time", f"{heard} - {began}", "s"),
        Column("GPU utilisation", over_range("avg", "avg", "gpu_utilization_ratio"), "percentunit"),
        Column("Peak GPU memory", over_range("max", "max", "gpu_memory_used_bytes"), "bytes"),
        Column("Peak memory", over_range("max", "max", "job_memory_used_bytes"), "bytes"),
    ]
    return listing(
        "Runs",
        "The chosen metric, and what each run used, in this time range. Click a job to open it.",
        ["cluster", "job_id", "job_name", "parameters"],
        columns,
    )


def _over_time() -> Panels:
    def by_job(how: str, name: str) -> dict[str, str]:
        return {"{{run}}": _named(f"{how} {BY_JOB} (provision_{name}{JOBS})")}

    return [
        curve(
            "$metric",
            "The mean of what was reported in each interval.",
            {"{{run}}": _named(MEAN_VALUE)},
            width=12,
        ),
        graph(
            "Steps per second",
            "Each run's pace.",
            "short",
            by_job("max", "training_steps_per_second"),
            width=12,
        ),
        graph(
            "GPU utilisation",
            "The mean over each run's GPUs.",
            "percentunit",
            by_job("avg", "gpu_utilization_ratio"),
            width=12,
        ),
        graph(
            "GPU memory",
            "Of each run's fullest GPU.",
            "bytes",
            by_job("max", "gpu_memory_used_bytes"),
            width=12,
        ),
    ]
