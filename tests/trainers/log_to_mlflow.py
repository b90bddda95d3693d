"""One run, with names in folders and a value that is not a number."""

import random

import mlflow
import truth

mlflow.set_tracking_uri("mlruns")
with mlflow.start_run():
    mlflow.log_param("rate", 0.1)
    for step in range(0, 60, 3):
        values = {"loss": random.random(), "val/top 1": float("nan") if step == 9 else step / 60}
        mlflow.log_metrics({**values, "system/cpu_utilization_percentage": 5}, step=step)
        truth.note(step, values)
