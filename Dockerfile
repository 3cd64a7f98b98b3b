# Targets:
#   heddle (the default)             Heddle, built from source for the builder's own architecture
#   demo                             the toy services of docker-compose.yml
#   heddle-prebuilt, demo-prebuilt   the same from static binaries built on the host, with no registry
# The prebuilt ones come first, since the classic builder runs every stage up to its target.

FROM scratch AS base
COPY LICENSE /
# A new volume takes its owner from the folder that it covers.
COPY --chown=65532:65532 deploy/image/empty /data
COPY --chown=65532:65532 deploy/image/empty /shared
USER 65532:65532
EXPOSE 4040
ENTRYPOINT ["/heddle"]
CMD ["app", "--listen", "0.0.0.0:4040", "--data-dir", "/data"]

FROM scratch AS demo-base
# A strict umask leaves a file readable by its owner alone.
COPY --chown=65532:65532 deploy/image/demo-service /bin/
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["busybox", "sh", "/bin/demo-service"]

FROM base AS heddle-prebuilt
ARG PREBUILT=target/static/release
COPY ${PREBUILT}/heddle /

FROM demo-base AS demo-prebuilt
ARG PREBUILT=target/static/release
COPY --chown=65532:65532 ${PREBUILT}/busybox /bin/

FROM debian:bookworm-slim AS busybox
RUN apt-get update && apt-get install -y --no-install-recommends busybox-static

FROM demo-base AS demo
COPY --from=busybox /bin/busybox /bin/

FROM node:22-bookworm-slim AS ui
WORKDIR /ui
COPY ui/package.json ui/package-lock.json ./
RUN npm ci --no-audit --no-fund
COPY ui ./
RUN npm run build

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends clang
WORKDIR /src
COPY . ./
COPY --from=ui /ui/dist /ui-dist
RUN PREBUILT_UI=/ui-dist bash scripts/build release

FROM base AS heddle
COPY --from=build /src/target/static/release/heddle /
