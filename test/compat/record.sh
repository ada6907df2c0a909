#!/usr/bin/env bash
# Records outputs of the millrace on PATH, which later versions must be able to open:
#
#   record.sh core testdata/vN              Parquet with a ledger checkpoint, and partitioned Delta
#   record.sh formats testdata/vN-formats   every other format, partitioned and not, with a pending retry
#
# N is a new ledger version. Never record an existing directory again.
# It works in /data, which must not exist, because a ledger stores absolute source paths.
# The formats set needs Linux and python3.
set -eu
case ${1-} in
core) tables=(parquet delta) ;;
formats) tables=({csv,jsonl,json,avro}{,-partitioned}) ;;
*)
  echo "usage: record.sh core|formats DIRECTORY" >&2
  exit 2
  ;;
esac
mkdir "$2"
target=$(cd "$2" && pwd)
mkdir /data /data/drop
trap 'rm -r /data' EXIT
cd /data

# broker.history is long so that the files stream does not expire.
write_config() {
  local output="path: $1, format: ${1%-partitioned}"
  case $1 in delta | *-partitioned) output+=", partition_by: city" ;; esac
  cat >"$1.yaml" <<END
name: orders
sources: [{name: drop, path: drop}]
output: {$output}
broker: {history: 876000h}
types: id:int,day:date
END
}

ingest_table() { millrace run -c "$1.yaml" || [ $? = 3 ]; }

ingest_all_tables() { for table in "${tables[@]}"; do ingest_table "$table"; done; }

# Commits that only change a modification time trigger a checkpoint.
create_checkpoint() {
  for minute in $(seq 10 59); do
    [ -z "$(ls "$1/_millrace/checkpoints" 2>/dev/null)" ] || break
    touch -t "2024010100$minute" drop/grown.csv
    ingest_table "$1"
  done
}

# Kills a retry after it has committed its command to the ledger, when it opens grown.csv.
# A write lease blocks that open, and reports it with SIGIO.
interrupt_retry() {
  python3 - "$1" <<'END'
import fcntl, signal, subprocess, sys

table = sys.argv[1]
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
with open("drop/grown.csv") as file:
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    retry = subprocess.Popen(["millrace", "retry", "-c", f"{table}.yaml", table, "grown.csv"])
    opened = signal.sigtimedwait([signal.SIGIO], 30)
    retry.kill()
    retry.wait()
sys.exit(0 if opened else "millrace retry did not open grown.csv within 30 s")
END
  # On any other host, the killed writer's lease would delay the next run until it expires.
  rm "$1"/_millrace/{writers,locks}/*
}

for table in "${tables[@]}"; do write_config "$table"; done

printf 'id,city,day\n1,Seoul,2024-01-01\nx,Seoul,2024-01-02\n2,,2024-01-03\n' >drop/rejects.csv
printf 'id,city,day\n3,Busan,2024-01-04\n' >drop/held.csv
printf 'id,city,day\n4,Seoul,2024-01-05\n' >drop/appended.csv
printf 'id,city,day\n5,Busan,2024-01-06\n' >drop/grown.csv
ingest_all_tables

printf 'id,city,day\n6,Seoul,2024-01-07\n' >drop/appended.csv
for table in "${tables[@]}"; do
  millrace retry -c "$table.yaml" "$table" appended.csv --on-change append
done

if [ "$1" = core ]; then create_checkpoint parquet; fi

printf 'id,city,day\n30,Busan,2024-01-04\n' >drop/held.csv
printf '7,Busan,2024-01-08\n' >>drop/grown.csv
printf '{"id":8,"city":"New York","day":"2024-01-09","note":"007"}\n' >drop/new-column.jsonl
ingest_all_tables

if [ "$1" = formats ]; then
  for table in "${tables[@]}"; do interrupt_retry "$table"; done
fi

cp -R . "$target"
