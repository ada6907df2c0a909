name: orders
sources: [{name: drop, path: drop}]
output: {path: csv-partitioned, format: csv, partition_by: city}
broker: {history: 876000h}
types: id:int,day:date
