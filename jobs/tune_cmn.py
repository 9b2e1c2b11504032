#!/usr/bin/env python3
"""Sweep CMN's layers, memory size, top-K and learning rate, and register the winner.

    ray job submit -- jobs/tune_cmn.py --data NAME

It takes the flags of `eyescribe tune`.
"""

from checkout import run

if __name__ == "__main__":
    run("tune", "cmn")
