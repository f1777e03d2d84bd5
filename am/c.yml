route: {receiver: m, group_by: [alertname], group_wait: 0s, group_interval: 1s, repeat_interval: 1s}
receivers: [{name: m, webhook_configs: [{url: "http://127.0.0.1:19877/", send_resolved: true}]}]
