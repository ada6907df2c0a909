name: orders
sources: [{name: drop, path: drop}]
output: {path: jsonl, format: jsonl}
broker: {history: 876000h}
types: id:int,day:date
