# mastbot with a durable Redis. From the repository's root, with your mastbot.yaml there:
#   docker compose -f manifests/compose.yaml up --build
name: mastbot
services:
  mastbot:
    build: ..
    command: [serve, --config, /etc/mastbot/mastbot.yaml]
    environment:
      SLACK_BOT_TOKEN: ${SLACK_BOT_TOKEN:?set it in your shell}
      SLACK_APP_TOKEN: ${SLACK_APP_TOKEN:?set it in your shell}
      GEMINI_API_KEY: ${GEMINI_API_KEY:?set it in your shell}
      # With no colon, an empty value is allowed. That is for a store which was begun without a key.
      MASTBOT_KEY: ${MASTBOT_KEY?make one with openssl rand -hex 32, and keep it}
      MASTBOT_API_TOKEN: ${MASTBOT_API_TOKEN:-}
      REDIS_URL: redis://:${REDIS_PASSWORD:?choose one, of letters and digits}@redis:6379
    volumes:
      - ../mastbot.yaml:/etc/mastbot/mastbot.yaml:ro
    ports:
      - 127.0.0.1:8080:8080
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 6m # longer than a tool's timeout
    restart: unless-stopped
    depends_on:
      redis: {condition: service_healthy}
  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    volumes:
      - redis:/data
    restart: unless-stopped
volumes:
  redis:
