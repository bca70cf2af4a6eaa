#!/usr/bin/env python3
"""Writes a description for `tune --for` of each processor in a dataset, with its widest vectors and most threads.

    machines.py DATASET FOLDER

Needs `pip install pyarrow`.
"""

import json
import re
import sys
from pathlib import Path

import pyarrow.parquet as pq

LANES = {"baseline": 4, "neon": 4, "avx2": 8, "avx512": 16}

dataset, folder = map(Path, sys.argv[1:])
machines = [json.loads(text) for text in pq.read_table(dataset / "machines")["definition"].to_pylist()]
folder.mkdir(exist_ok=True)
# Each file is written last for the fullest description of its processor.
for machine in sorted(machines, key=lambda it: (LANES[it["isa"]], it["threads"], len(it))):
    words = re.findall(r"[a-z0-9.]+", re.sub(r"\(r\)|cpu|processor", "", machine["cpu"].lower()))
    architecture = "aarch64" if machine["isa"] == "neon" else "x86_64"
    description = {"version": 1, "architecture": architecture, "system": "linux", "machine": machine}
    path = folder / f"{'-'.join(words)}-l2-{machine['l2_bytes'] >> 10}k.json"
    path.write_text(json.dumps(description, indent=2) + "\n")
