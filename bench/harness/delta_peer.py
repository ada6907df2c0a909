"""Deletes rows with the deltalake package: delta_peer.py TABLE PREDICATE.

Prints the duration in seconds, excluding interpreter startup and imports.
"""

import sys
import time

from deltalake import DeltaTable


def main(table: str, predicate: str) -> None:
    start = time.perf_counter()
    DeltaTable(table).delete(predicate)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
