# yaml-language-server: $schema=../docs/pipeline.schema.json
# The example files as a typed table. From the repository root:
#   millrace run -c config/students.yaml
sources:
  - examples/students
output:
  path: out
  format: parquet
columns:
  - student_id # A string, so 007 keeps its zeros.
  - name
  - country # NA is Namibia, so it is not among any null_values.
  - grade:int
  - enrolled:date
  - name: notes
    default: none
