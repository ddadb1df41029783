# A server on each GPU, behind HAProxy. For a third GPU, copy gpu1. See docs/operate/deploy.md.
name: teletensor
include: [monitoring/compose.yml]

services:
  gpu0:
    extends: {file: common.yml, service: replica}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["0"], capabilities: [gpu]}

  gpu1:
    extends: {file: common.yml, service: replica}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["1"], capabilities: [gpu]}

  haproxy:
    image: haproxy:2.6-alpine
    environment:
      REPLICAS: teletensor-replicas
    # The folder, since a mounted file misses the edits that replace it.
    volumes: ["./haproxy:/usr/local/etc/haproxy:ro"]
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 2m
    logging:
      driver: local

volumes:
  weights:
  kernels:
