#!/usr/bin/env python3
"""Serve every champion on this cluster. The service goes on after the job has ended.

    ray job submit -- jobs/deploy.py

It takes the flags of `eyescribe deploy`.
"""

from checkout import run

if __name__ == "__main__":
    run("deploy")
