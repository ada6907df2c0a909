# docker compose up --scale parser=4
#
# Files added to examples/drop are ingested into the volume `table`.
# The status page is at http://localhost:8080.
name: millrace

x-role: &role
  build: .
  restart: unless-stopped
  depends_on: [nats] # Any order works; this one lets the roles drain during shutdown.
  environment:
    NATS_URL: nats://nats:4222
    MILLRACE_SOURCE: /data/drop
    MILLRACE_OUTPUT: /data/out
  volumes:
    - &pipeline ./config/daemons.yaml:/etc/millrace/pipeline.yaml:ro
    - &drop ./examples/drop:/data/drop:ro
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 10s
    timeout: 3s
    start_period: 20s

services:
  # It has no authentication, so its port is not published.
  nats:
    image: nats:2.15-alpine
    command: [nats-server, --jetstream, --store_dir, /data, --addr, 0.0.0.0, --port, "4222", --http_port, "8222"]
    environment:
      GOGC: "400" # With the default, garbage collection of its small heap uses a third of its CPU time.
    restart: unless-stopped
    volumes:
      - broker:/data
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 10s
      timeout: 3s
      start_period: 20s

  lister:
    <<: *role
    command: [lister, -c, /etc/millrace/pipeline.yaml, --http, "0.0.0.0:8080"]

  parser:
    <<: *role
    command: [parser, -c, /etc/millrace/pipeline.yaml, --http, "0.0.0.0:8080"]

  writer:
    <<: *role
    command: [writer, -c, /etc/millrace/pipeline.yaml, --http, "0.0.0.0:8080"]
    ports:
      - "127.0.0.1:8080:8080"
    volumes:
      - *pipeline
      - *drop
      - table:/data/out

volumes:
  broker:
  table:
