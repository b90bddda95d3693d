# Grafana fills in the variables from its environment.
apiVersion: 1
datasources:
  - name: provision
    uid: provision
    type: prometheus
    access: proxy
    url: $PROVISION_PROMETHEUS_URL
    basicAuth: true
    basicAuthUser: provision
    secureJsonData:
      basicAuthPassword: $PROVISION_PROMETHEUS_PASSWORD
    isDefault: true
    editable: false
    jsonData:
      httpMethod: POST
      timeInterval: 5s # how often the agent reads
