# yaml-language-server: $schema=../docs/pipeline.schema.json
# Two vendors with different CSV dialects, ingested into one table.
name: orders
sources:
  - name: north
    path: drop/north
    glob: "**/*.csv"
  - name: south
    path: drop/south
    encoding: windows-1252
    delimiter: ";"
    decimal_comma: true
    date_order: dmy
output:
  path: orders
  compression: zstd
  partition_by: month(ordered)
columns:
  - name: order_id
    aliases: [Bestellnummer]
  - ordered:date
  - amount:decimal(12,2)
  - name: category
    default: unknown
null_values: [N/A, "-"]
where: amount > 0
lineage: true
on_change: replace # A rewritten file is a correction.
