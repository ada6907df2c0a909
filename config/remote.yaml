# yaml-language-server: $schema=../docs/pipeline.schema.json
# From a web server and a bucket into a bucket. S3 credentials come from the
# AWS_* variables or the AWS profile.
name: trips
sources:
  - name: partner
    path: https://files.example.com/trips/
    glob: "**/*.csv.gz"
    bearer_token: ${PARTNER_TOKEN}
  - name: archive
    path: s3://example-archive/trips/
    marker: _SUCCESS
output:
  path: s3://example-tables/trips
  s3:
    region: eu-west-1
infer_types: true
watch: true
interval: 5m
