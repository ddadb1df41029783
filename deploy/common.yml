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
      TELETENSOR_SHUTDOWN_SECONDS: ${TELETENSOR_SHUTDOWN_SECONDS:-100}
      # The copies of stored files that /data cannot hold would fill the memory in /tmp.
      TMPDIR: /cache
    volumes:
      # It holds the models too. Under another name, an upgrade would start with an empty volume.
      - weights:/data
      - kernels:/cache
      # The folder, since a mounted file misses the edits that replace it.
      - ./keys:/keys:ro
    networks:
      default:
        # HAProxy and Prometheus find every server by this name.
        aliases: [teletensor-replicas]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # More than DRAIN_SECONDS and TELETENSOR_SHUTDOWN_SECONDS together.
    stop_grace_period: 2m
    logging:
      driver: local

  replica:
    extends: server
    build:
      target: ${GPU_TARGET:-cuda}
    environment:
      TELETENSOR_REQUIRE_SESSION: "true"
      DRAIN_SECONDS: ${DRAIN_SECONDS:-15}
    # A server sizes its limits by this. Without it, each would count on the whole machine.
    mem_limit: ${REPLICA_MEMORY:-16g}
