name: orders
sources: [{name: drop, path: drop}]
output: {path: csv, format: csv}
broker: {history: 876000h}
types: id:int,day:date
