#!/usr/bin/env python3
"""Check that every node reaches the storage and MLflow.

    ray job submit -- jobs/doctor.py

It takes the flags of `eyescribe doctor`.
"""

from checkout import run

if __name__ == "__main__":
    run("doctor")
