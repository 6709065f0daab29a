# Kafka, Redis, two workers, the dashboard, the gateway and a feed of the synthetic ward, for one person's machine.
# The dashboard is at http://127.0.0.1:8700. Its password: docker compose exec dashboard cat tokens.toml
name: coverwatch

x-coverwatch: &coverwatch
  build: .
  environment: &servers
    COVERWATCH_KAFKA: kafka:19092
    COVERWATCH_REDIS: redis://redis:6379
  depends_on: &healthy
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

# In a container a server cannot listen on loopback, and anywhere else it needs tokens.
x-web: &web
  build: .
  environment: &with-tokens
    <<: *servers
    COVERWATCH_CONFIG: tokens.toml
  volumes: ["tokens:/home/coverwatch"]
  depends_on:
    <<: *healthy
    tokens: { condition: service_completed_successfully }
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # Setting any one of these replaces the image's whole default configuration.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  redis:
    image: redis:7.4
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 24
    restart: unless-stopped

  worker:
    <<: *coverwatch
    command: [serve]
    deploy: { replicas: 2 }
    stop_grace_period: 30s
    restart: unless-stopped

  feed:
    <<: *coverwatch
    command: [demo, --kafka, "kafka:19092"]

  tokens:
    build: .
    volumes: ["tokens:/home/coverwatch"]
    entrypoint:
      - python
      - -c
      - |
        import pathlib, secrets
        if not (file := pathlib.Path("tokens.toml")).exists():
            file.write_text("".join(f'{use}_token = "{secrets.token_hex(24)}"\n' for use in ("read", "write")))

  dashboard:
    <<: *web
    command: [dashboard, --http-host, 0.0.0.0]
    ports: ["127.0.0.1:8700:8700"]

  gateway:
    <<: *web
    command: [gateway, --http-host, 0.0.0.0, --mllp-host, 0.0.0.0]
    environment:
      <<: *with-tokens
      # Docker passes on this machine's connections from an address on one of its own networks.
      COVERWATCH_MLLP_SENDERS: 172.16.0.0/12,192.168.0.0/16
    ports: ["127.0.0.1:8710:8710", "127.0.0.1:2575:2575"]
    stop_grace_period: 40s

volumes:
  kafka:
  redis:
  tokens:
