# UNTESTED: no Docker engine has run this file. docs/deployment.md says what has been checked.
#
#   docker compose -f config/docker/compose.yaml up --build --wait
#
# Three nodes. From this machine they are localhost:19092, :29092 and :39092, with the dashboard on :19080, :29080 and
# :39080. From other containers in this project they are skidway-1:9092, skidway-2:9092 and skidway-3:9092.
# Nothing is authenticated, so ports are published on loopback only. Each is published under its own number, because a
# node tells clients the port that it listens on.

name: skidway

x-node: &node
  build:
    context: ../..
    dockerfile: config/docker/Dockerfile
  restart: unless-stopped
  # A node hands its partitions and jobs over before it exits.
  stop_grace_period: 2m
  ulimits:
    nofile: 65536
  healthcheck:
    test: [CMD, skidway, cluster, health]
    interval: 5s
    timeout: 15s
    start_period: 1m

x-cluster: &cluster
  SKIDWAY_PEERS: 1@skidway-1:9093,2@skidway-2:9093,3@skidway-3:9093
  SKIDWAY_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,DOCKER:PLAINTEXT

services:
  skidway-1:
    <<: *node
    hostname: skidway-1
    environment:
      <<: *cluster
      SKIDWAY_NODE_ID: "1"
      SKIDWAY_LISTENERS: HOST://:19092,DOCKER://skidway-1:9092
      SKIDWAY_ADVERTISED_LISTENERS: HOST://localhost:19092,DOCKER://skidway-1:9092
      SKIDWAY_HTTP: 0.0.0.0:19080
      SKIDWAY_BOOTSTRAP_SERVER: skidway-1:9092
    ports: ["127.0.0.1:19092:19092", "127.0.0.1:19080:19080"]
    volumes: ["data-1:/var/lib/skidway"]

  skidway-2:
    <<: *node
    hostname: skidway-2
    environment:
      <<: *cluster
      SKIDWAY_NODE_ID: "2"
      SKIDWAY_LISTENERS: HOST://:29092,DOCKER://skidway-2:9092
      SKIDWAY_ADVERTISED_LISTENERS: HOST://localhost:29092,DOCKER://skidway-2:9092
      SKIDWAY_HTTP: 0.0.0.0:29080
      SKIDWAY_BOOTSTRAP_SERVER: skidway-2:9092
    ports: ["127.0.0.1:29092:29092", "127.0.0.1:29080:29080"]
    volumes: ["data-2:/var/lib/skidway"]

  skidway-3:
    <<: *node
    hostname: skidway-3
    environment:
      <<: *cluster
      SKIDWAY_NODE_ID: "3"
      SKIDWAY_LISTENERS: HOST://:39092,DOCKER://skidway-3:9092
      SKIDWAY_ADVERTISED_LISTENERS: HOST://localhost:39092,DOCKER://skidway-3:9092
      SKIDWAY_HTTP: 0.0.0.0:39080
      SKIDWAY_BOOTSTRAP_SERVER: skidway-3:9092
    ports: ["127.0.0.1:39092:39092", "127.0.0.1:39080:39080"]
    volumes: ["data-3:/var/lib/skidway"]

volumes:
  data-1:
  data-2:
  data-3:
