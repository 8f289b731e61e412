"""Run the benchmarks one after another: all.py [NAME...]. docs/performance.md says what they need."""

import subprocess
import sys
from pathlib import Path

NAMES = """workloads layouts parquet interfaces scaling verdict ipc iceberg soma filters transforms sql export pytorch
blends packing remote"""

for name in sys.argv[1:] or NAMES.split():
    print(f"== {name}", flush=True)
    subprocess.check_call([sys.executable, "-B", Path(__file__).with_name(f"{name}.py")])
