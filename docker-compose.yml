# `docker compose up` fits a model on the demo data and serves it on http://127.0.0.1:8000.
# docs/deployment.md lists the variables, which can go in a .env file beside this one.
name: reelrank

x-confined: &confined
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-redis-url: &redis-url
  REELRANK_REDIS_URL: redis://redis:6379

x-trainer: &trainer
  <<: *confined
  build: {context: ., target: train}
  volumes:
    - home:/var/lib/reelrank
    - ${DATA_DIR:-no-data}:/data:ro

x-server: &server
  <<: *confined
  environment:
    <<: *redis-url
    REELRANK_WORKERS: ${REELRANK_WORKERS:-1}
    REELRANK_READ_KEYS: ${REELRANK_READ_KEYS:-},${METRICS_KEY:-}
    REELRANK_WRITE_KEYS: ${REELRANK_WRITE_KEYS:-}
    REELRANK_EVENT_KEYS: ${REELRANK_EVENT_KEYS:-}
    REELRANK_TOKEN_SECRET: ${REELRANK_TOKEN_SECRET:-}
    REELRANK_IMAGE_ORIGINS: ${REELRANK_IMAGE_ORIGINS:-}
    REELRANK_CORS_ORIGINS: ${REELRANK_CORS_ORIGINS:-}
    REELRANK_ALLOWED_HOSTS: ${REELRANK_ALLOWED_HOSTS:-}
    # Safe only while the ports are published on loopback. Keys, once set, are enforced all the same.
    REELRANK_ALLOW_NO_KEYS: "true"
  # Not read-only: the API records erasures and scenarios in the registry.
  volumes:
    - home:/var/lib/reelrank
  depends_on:
    redis: {condition: service_healthy}
    fit: {condition: service_completed_successfully}
  stop_grace_period: 30s
  restart: unless-stopped

services:
  redis:
    image: redis:7.4-alpine
    command: >-
      redis-server --port 6379 --dir /data
      --appendonly yes --appendfsync ${REDIS_FSYNC:-everysec} --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      # While Redis loads its file, PING answers LOADING.
      test: ["CMD-SHELL", "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

  # Ends at once if a version is active.
  fit:
    <<: *trainer
    command: python /opt/scripts/first_fit.py /var/lib/reelrank/demo-data
    environment:
      REELRANK_DATA: ${DATA_DIR:+/data/${DATA_FILE:-}}
      REELRANK_ITEMS: ${ITEMS_FILE:+/data/${ITEMS_FILE}}
      REELRANK_USERS: ${USERS_FILE:+/data/${USERS_FILE}}
      REELRANK_CONFIG: ${CONFIG_FILE:+/data/${CONFIG_FILE}}
      REELRANK_CLICK_THRESHOLD: ${REELRANK_CLICK_THRESHOLD:-}

  # Its health check, on /readyz, is the image's.
  api:
    <<: *server
    build: {context: ., target: serve}
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]

  retrainer:
    <<: *trainer
    command: ["reelrank-train", "retrain", "--schedule", "${REELRANK_SCHEDULE:-0 3 * * *}"]
    environment: *redis-url
    depends_on:
      redis: {condition: service_healthy}
      api: {condition: service_healthy}
    restart: unless-stopped

  api-gpu:
    <<: *server
    profiles: [gpu]
    build: {context: ., target: serve-gpu}
    ports: ["127.0.0.1:${GPU_API_PORT:-8001}:8000"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=:9090
    configs:
      - {source: metrics-key, target: /etc/prometheus/metrics-key}
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      api: {condition: service_healthy}
    restart: unless-stopped

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/reelrank.json
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/reelrank.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/reelrank.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/reelrank.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

configs:
  metrics-key:
    content: ${METRICS_KEY:-${REELRANK_READ_KEYS:-none}}

volumes:
  home:
  redis:
  prometheus:
  # Stands in for DATA_DIR when that is not set.
  no-data:
