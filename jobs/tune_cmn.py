#!/usr/bin/env python3
"""Sweep CMN's layers, memory size, top-K and learning rate, and register the winner.

    ray job submit -- jobs/tune_cmn.py --data NAME

It takes the flags of `eyescribe tune`.
"""

import sys

from eyescribe.cli import main

if __name__ == "__main__":
    main(["tune", "cmn", *sys.argv[1:]])
