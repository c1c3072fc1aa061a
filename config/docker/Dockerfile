# UNTESTED: no Docker engine has built or run this file. docs/deployment.md says what has been checked.
#
#   docker build -f config/docker/Dockerfile -t skidway .
#   docker run -p 127.0.0.1:9092:9092 -p 127.0.0.1:9080:9080 -v skidway:/var/lib/skidway skidway

FROM rust:1.95-bookworm AS build
# The raft crate brings its own protoc only for x86-64.
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path cli --root /installed

FROM debian:bookworm-slim
RUN useradd --system --uid 900 --user-group --home-dir /var/lib/skidway skidway \
    && install -d -o skidway -g skidway /var/lib/skidway
COPY --from=build /installed/bin/skidway /usr/local/bin/skidway
USER 900:900
WORKDIR /var/lib/skidway
VOLUME /var/lib/skidway
ENV SKIDWAY_DATA_DIR=/var/lib/skidway
ENV SKIDWAY_LISTENERS=PLAINTEXT://:9092
# Right for clients on the machine that publishes the port. For any others, give the address that they use.
ENV SKIDWAY_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092
EXPOSE 9092 9080
ENTRYPOINT ["skidway"]
CMD ["serve"]
