# Makes docker-compose.yml take `heddle` and a static `busybox` from target/static/release, so that it needs no registry.
services:
  app:
    build: {target: heddle-prebuilt}
  db:
    build: {target: demo-prebuilt}
