# One server on one GPU. See docs/operate/deploy.md.
name: teletensor
include: [monitoring/compose.yml]

services:
  teletensor:
    extends: {file: common.yml, service: server}
    image: teletensor:0.2.0-${GPU_TARGET:-cuda}
    build:
      target: ${GPU_TARGET:-cuda}
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  weights:
  kernels:
