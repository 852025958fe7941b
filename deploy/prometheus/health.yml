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

      # A stream without images opens no incident either. A busy one is missed sooner.
      - alert: DriftwhySilent
        expr: |
          sum by (stream) (increase(driftwhy_images_total{outcome="observed"}[10m])) == 0
          and on (stream) (
            increase(driftwhy_images_total{outcome="observed"}[2h]) >= 600
            or (increase(driftwhy_images_total{outcome="observed"}[1h]) == 0
                and driftwhy_images_total offset 1h)
          )
        labels:
          severity: warning
        annotations:
          summary: No images are arriving on {{ $labels.stream }}
          description: Its last state stands, and says nothing of the present.

      - alert: DriftwhyKeySilent
        expr: max by (stream, key) (driftwhy_key_silent == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.key }} has stopped sending on {{ $labels.stream }}"

      - alert: DriftwhyFrozen
        expr: max by (stream, key) (driftwhy_key_frozen == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The picture{{ with $labels.key }} of {{ . }}{{ end }} on {{ $labels.stream }} is frozen
          description: It is stuck, covered, or looking at a scene in which nothing moves.
