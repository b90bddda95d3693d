# Prometheus and Grafana for a lab's server:
#
#     docker compose up --detach
#
# It needs GRAFANA_ADMIN_PASSWORD, PROMETHEUS_PASSWORD and that password's bcrypt hash, PROMETHEUS_PASSWORD_HASH.
# Both ports are published on loopback only, and ask for a login, since every user of the server can reach them.
name: provision
services:
  prometheus:
    image: prom/prometheus:v3.14.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.enable-remote-write-receiver
      - --web.config.file=/etc/prometheus/web.yml
    configs:
      - source: web
        target: /etc/prometheus/web.yml
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
  grafana:
    image: grafana/grafana:13.3.2
    restart: unless-stopped
    depends_on:
      - prometheus
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?choose a password for the user admin}
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/clusters.json
      PROVISION_PROMETHEUS_URL: http://prometheus:9090
      PROVISION_PROMETHEUS_PASSWORD: ${PROMETHEUS_PASSWORD:?choose a password for the user provision}
      PROVISION_DASHBOARDS: /etc/grafana/dashboards
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
configs:
  web:
    content: |
      basic_auth_users:
        provision: "${PROMETHEUS_PASSWORD_HASH:?give the bcrypt hash of PROMETHEUS_PASSWORD}"
volumes:
  prometheus:
  grafana:
