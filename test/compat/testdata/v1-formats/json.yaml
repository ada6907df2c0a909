name: orders
sources: [{name: drop, path: drop}]
output: {path: json, format: json}
broker: {history: 876000h}
types: id:int,day:date
