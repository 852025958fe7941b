groups:
  - name: driftwhy-health
    rules:
      # Such a stream opens no incident, so without this alert it would pass for a calm one.
      # Records that are passed over on purpose, such as responses, count for neither side.
      - alert: DriftwhyBadRecords
        expr: |
          sum by (stream) (increase(driftwhy_images_total{outcome="invalid"}[10m]))
          / sum by (stream) (increase(driftwhy_images_total{outcome=~"invalid|observed"}[10m]))
          > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records on {{ $labels.stream }} are unusable"
          description: >-
            Drift in them goes unseen. The log names each record's fault, and `driftwhy peek` names
            the setting to change.
