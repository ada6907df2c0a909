name: orders
sources: [{name: drop, path: drop}]
output: {path: jsonl-partitioned, format: jsonl, partition_by: city}
broker: {history: 876000h}
types: id:int,day:date
