# A demo stack: docker compose -f deploy/compose.yaml up --build
# Grafana is at http://localhost:3000, and the incident page at http://localhost:9731.
name: driftwhy

x-driftwhy: &driftwhy
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  init: true

services:
  kafka:
    image: apache/kafka:4.2.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_RETENTION_HOURS: 6
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 20s
      retries: 10

  # Trains the demo's model and fits its baseline, once.
  fit:
    <<: *driftwhy
    entrypoint: [sh, -c]
    command:
      - test -f /state/demo/baseline/baseline.json || { rm -rf /state/demo && driftwhy demo --keep /state/demo; }
    volumes: [state:/state]

  driftwhy:
    <<: *driftwhy
    command: [run, /state/demo/baseline]
    environment:
      DRIFTWHY_BROKERS: kafka:9092
      DRIFTWHY_TOPIC: gate
      DRIFTWHY_STATE: /state/run
      DRIFTWHY_LISTEN: 0.0.0.0:9731
      DRIFTWHY_EXTERNAL_URL: http://localhost:9731
      DRIFTWHY_TOKEN: ${DRIFTWHY_TOKEN:-demo}
    volumes: [state:/state]
    ports: ["127.0.0.1:9731:9731"]
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
      fit: {condition: service_completed_successfully}

  producer:
    <<: *driftwhy
    command: [demo, --send, --brokers, "kafka:9092", --topic, gate]
    restart: unless-stopped
    depends_on: [driftwhy]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus:/etc/prometheus:ro]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: [./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/driftwhy.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/driftwhy.yml:ro
      - ./grafana/dashboard.json:/etc/dashboards/driftwhy.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
