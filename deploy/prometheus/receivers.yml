# An example of Alertmanager's configuration, to merge into yours together with the inhibit rules in
# alertmanager.yml. Every alert goes to Slack, and a critical one goes to PagerDuty too.
templates: [driftwhy.tmpl]
route:
  receiver: driftwhy-slack
  # This groups by all labels, so that a notification is about one incident.
  group_by: ["..."]
  routes:
    - {receiver: driftwhy-pagerduty, matchers: [severity="critical"], continue: true}
    - {receiver: driftwhy-slack}
receivers:
  - name: driftwhy-slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        title: '{{ template "driftwhy.slack.title" . }}'
        title_link: '{{ template "driftwhy.page" . }}'
        fallback: '{{ template "driftwhy.slack.title" . }}'
        color: '{{ template "driftwhy.slack.color" . }}'
        text: '{{ template "driftwhy.slack.text" . }}'
  - name: driftwhy-pagerduty
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        description: '{{ template "driftwhy.title" . }}'
        severity: '{{ template "driftwhy.pagerduty.severity" . }}'
        details: {firing: '{{ template "driftwhy.pagerduty.details" . }}'}
        links:
          - {text: The incident page, href: '{{ template "driftwhy.page" . }}'}
          - {text: The runbook, href: '{{ template "driftwhy.runbook" . }}'}
