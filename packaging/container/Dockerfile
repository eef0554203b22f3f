# Images for running agents in containers and pods. Build them from the repository's root:
#   docker build -f packaging/container/Dockerfile -t hostler-node .
#   docker build -f packaging/container/Dockerfile -t hostler-daemon --target daemon .
#
# Build on hostler-node to add the tools that your projects need.

FROM docker.io/library/rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --no-default-features --features cli --root /out

FROM docker.io/library/node:22-bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client procps \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/hostler /usr/local/bin/hostler
# The base image's user `node`, by number so that Kubernetes can check runAsNonRoot.
USER 1000:1000
ENV HOME=/home/node
WORKDIR /home/node
RUN hostler agents install claude \
    && hostler agents install codex \
    && npm cache clean --force
# Hostler gives the command.
ENTRYPOINT []

# For packaging/kubernetes/daemon.yaml. Keep kubectl within one minor version of the cluster.
FROM base AS daemon
ARG KUBECTL_VERSION=1.34.3
ARG TARGETARCH
ADD --chmod=755 https://dl.k8s.io/release/v${KUBECTL_VERSION}/bin/linux/${TARGETARCH}/kubectl \
    /usr/local/bin/kubectl
CMD ["hostler", "serve"]

# Last, so that it is the default.
FROM base AS node
