# yaml-language-server: $schema=../docs/pipeline.schema.json
# One file for all three roles, on an external NATS server:
#   nats-server -c config/nats.conf
#   lister -c config/daemons.yaml
#   parser -c config/daemons.yaml    (any number of replicas)
#   writer -c config/daemons.yaml
name: students
sources:
  - name: drop # A named source can be moved to another directory.
    path: ${MILLRACE_SOURCE:-examples/students}
output:
  path: ${MILLRACE_OUTPUT:-out}
  format: parquet
broker:
  url: ${NATS_URL:-nats://127.0.0.1:4222}
settle: 1s
