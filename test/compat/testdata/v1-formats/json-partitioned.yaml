name: orders
sources: [{name: drop, path: drop}]
output: {path: json-partitioned, format: json, partition_by: city}
broker: {history: 876000h}
types: id:int,day:date
