name: orders
sources: [{name: drop, path: drop}]
output: {path: parquet}
broker: {history: 876000h}
types: id:int,day:date
