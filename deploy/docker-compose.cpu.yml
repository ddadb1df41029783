# One server on a machine with no GPU. See docs/operate/deploy.md.
name: teletensor
include: [monitoring/compose.yml]

services:
  teletensor:
    extends: {file: common.yml, service: server}
    image: teletensor:0.2.0-cpu
    build:
      target: cpu
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]

volumes:
  weights:
  kernels:
