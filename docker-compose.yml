# One machine, which publishes only the server, on loopback. See docs/deployment.md.
name: audit

x-secrets: &secrets
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deployment.md}
  S3_SECRET_KEY: ${S3_SECRET_KEY:?see docs/deployment.md}
  AUDIT_INGEST_TOKEN: ${AUDIT_INGEST_TOKEN:?see docs/deployment.md}

x-patience: &patience
  interval: 5s
  retries: 30

services:
  audit:
    build: .
    entrypoint: [sh, -c, audit topics && exec audit run]
    command: []
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      <<: *secrets
      AUDIT_READ_TOKEN: ${AUDIT_READ_TOKEN:?see docs/deployment.md}
      AUDIT_SIGNING_KEY: ${AUDIT_SIGNING_KEY:?see docs/deployment.md}
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - audit:/var/lib/audit
      - ./infra/compose/audit.yml:/etc/audit/audit.yml:ro
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # They would lack the retention that `audit topics` sets.
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server localhost:19092 --list

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: audit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: pg_isready --host localhost --username audit

  s3:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, mkdir -p /data/audit && exec minio server /data] # A folder is a bucket.
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: audit
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]
    healthcheck:
      <<: *patience
      test: mc ready local

  trino:
    image: trinodb/trino:434
    restart: unless-stopped
    environment: *secrets
    volumes:
      - ./infra/compose/trino-catalog.properties:/etc/trino/catalog/audit.properties:ro
      - ./infra/compose/trino-listener.properties:/etc/trino/event-listener.properties:ro
    depends_on: [audit]

volumes:
  audit:
  kafka:
  postgres:
  s3:
