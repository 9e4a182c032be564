"""Time reading a CSV of a million rows and one of ten million: reading.py [episodes|decisions].

Each is read in a process of its own, whose peak memory is given.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

SIZES = (1_000_000, 10_000_000)
STATE = [
    *(f"round(hash(i, {k}) % 100000 / 97, 2) AS x{k}" for k in range(5)),
    "hash(i, 5) % 300 AS visits",
    "nullif(hash(i, 6) % 80, 0) AS age",
    "'city ' || hash(i, 7) % 200 AS city",
    "['basic', 'plus', 'pro'][1 + (hash(i, 8) % 3)::INTEGER] AS plan",
    "if(hash(i, 9) % 2 = 0, 'yes', 'no') AS member",
]
OUTCOME = [
    "['none', 'discount', 'gift'][1 + (hash(i, 10) % 3)::INTEGER] AS action",
    "hash(i, 11) % 1000 / 10 AS reward",
    "0.3333 AS probability",
]
ORDER = {
    "episodes": [
        "'e' || i % ({rows} // 20) AS episode",  # all of them under way at once
        "i // ({rows} // 20) AS time",
        "time = 19 AS done",
    ],
    "decisions": ["DATE '2026-01-01' + (hash(i, 12) % 365)::INTEGER AS time"],
}


def write(path, kind, rows):
    import duckdb

    columns = ", ".join([*ORDER[kind], *STATE, *OUTCOME]).format(rows=rows)
    duckdb.sql(f"SELECT {columns} FROM range({rows}) AS numbers(i)").write_csv(path)


def measure(path):
    from poise_training.table.reading import read

    start = time.perf_counter()
    table, _ = read([path])
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_SELF)
    figures = {
        "rows": len(table),
        "seconds": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": usage.ru_maxrss * 1024 // 10**6,
    }
    print(json.dumps(figures))


def main(kind="episodes"):
    with TemporaryDirectory() as folder:
        for rows in SIZES:
            path = str(Path(folder) / "table.csv")
            for step in (["write", path, kind, str(rows)], ["measure", path]):
                subprocess.run([sys.executable, __file__, *step], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", *arguments]:
            write(*arguments)
        case ["measure", path]:
            measure(path)
        case arguments:
            main(*arguments)
