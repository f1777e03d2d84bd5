# Sends every alert group to mastbot. Add this receiver beside your pager, not in its place.
route:
  receiver: mastbot
  group_by: [alertname, namespace]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
receivers:
  - name: mastbot
    webhook_configs:
      - url: http://mastbot.mastbot.svc:8080/v1/alertmanager
        send_resolved: true # this is what withdraws an open card
        http_config:
          authorization:
            credentials_file: /etc/alertmanager/mastbot-api-token
