# Both programs, as a user with no privileges. `docker build --target runtimes .` adds Node.js, uv,
# Python and git, for upstreams that `npx` or `uvx` start.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked -p toolward \
    && cargo build --release --locked -p toolward-kb \
    && install -D -t /out target/release/toolward target/release/toolward-kb

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 toolward \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/toolward toolward \
    && install -d -o toolward -g toolward -m 700 /var/lib/toolward
COPY --from=build /out/ /usr/local/bin/
# By number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
WORKDIR /var/lib/toolward
EXPOSE 8090 8091
# tini passes signals on, and reaps what a child process leaves behind.
ENTRYPOINT ["tini", "--"]
CMD ["toolward", "serve", "-c", "/etc/toolward/toolward.yaml"]

FROM node:26-bookworm-slim AS node
FROM ghcr.io/astral-sh/uv:0.12 AS uv

# All of it is under /usr, which a confined child can read.
FROM base AS runtimes
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libatomic1 libstdc++6 python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
COPY --from=uv /uv /uvx /usr/local/bin/
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && npx --version \
    && uvx --version
USER 10001:10001

# The last stage is the one that is built by default.
FROM base AS slim
