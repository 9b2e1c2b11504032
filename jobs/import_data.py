#!/usr/bin/env python3
"""Import files that the cluster can read.

    ray job submit -- jobs/import_data.py /data/reports.csv --name NAME

It takes the flags of `eyescribe import`.
"""

from checkout import run

if __name__ == "__main__":
    run("import")
