#!/usr/bin/env python3
"""Sweep R2Gen's layers, memory slots and learning rate, and register the winner.

    ray job submit -- jobs/tune_r2gen.py --data NAME

It takes the flags of `eyescribe tune`.
"""

import sys

from eyescribe.cli import main

if __name__ == "__main__":
    main(["tune", "r2gen", *sys.argv[1:]])
