name: orders
sources: [{name: drop, path: drop}]
output: {path: avro-partitioned, format: avro, partition_by: city}
broker: {history: 876000h}
types: id:int,day:date
