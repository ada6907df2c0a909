channels:
  - conda-forge
dependencies:
  - python=3.12
  - deltalake
  - numpy
  - polars
  - pyarrow
  - python-duckdb
  - seaweedfs
