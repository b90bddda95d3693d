// What a dashboard is made of, as Grafana publishes it. A panel's types are named after the panel.
import * as dashboard from "./node_modules/@grafana/schema/dist/types/raw/dashboard/x/types.gen";
import * as stat from "./node_modules/@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/types.gen";
import * as table from "./node_modules/@grafana/schema/dist/types/raw/composable/table/panelcfg/x/types.gen";
import * as timeseries from "./node_modules/@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/types.gen";
import * as xychart from "./node_modules/@grafana/schema/dist/types/raw/composable/xychart/panelcfg/x/types.gen";
// The Prometheus source is a plugin now, and only the SDK still has its query.
import * as prometheus from "./node_modules/@grafana/grafana-foundation-sdk/dist/prometheus/types.gen";

export type dashboard_json = dashboard.Dashboard;
export type prometheus_query = prometheus.Dataquery;
export type stat_options = stat.Options;
export type table_options = table.Options;
export type table_custom = table.FieldConfig;
export type timeseries_options = timeseries.Options;
export type timeseries_custom = timeseries.FieldConfig;
export type xychart_options = xychart.Options;
export type xychart_custom = xychart.FieldConfig;
