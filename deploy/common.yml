# The servers that the docker-compose files extend. Not for use by itself.
services:
  server:
    build:
      context: ..
    # Without this, Compose looks for the name in a public registry first.
    pull_policy: build
    env_file:
      - path: .env
        required: false
    environment:
      TELETENSOR_API_KEY: ${TELETENSOR_API_KEY:?set it to a secret, such as the output of openssl rand -hex 32}
      TELETENSOR_ADMIN: ${TELETENSOR_ADMIN:-}
    volumes:
      - weights:/data
      - kernels:/cache
    networks:
      default:
        # HAProxy and Prometheus find every server by this name.
        aliases: [teletensor-replicas]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # For the requests in flight.
    stop_grace_period: 2m
    logging:
      driver: local

  replica:
    extends: server
    build:
      target: cuda
    environment:
      TELETENSOR_REQUIRE_SESSION: "true"
      DRAIN_SECONDS: ${DRAIN_SECONDS:-15}
    # A server sizes its limits by this. Without it, each would count on the whole machine.
    mem_limit: ${REPLICA_MEMORY:-16g}
