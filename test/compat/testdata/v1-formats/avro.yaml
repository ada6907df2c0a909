name: orders
sources: [{name: drop, path: drop}]
output: {path: avro, format: avro}
broker: {history: 876000h}
types: id:int,day:date
