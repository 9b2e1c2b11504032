#!/usr/bin/env python3
"""Sweep R2Gen's layers, memory slots and learning rate, and register the winner.

    ray job submit -- jobs/tune_r2gen.py --data NAME

It takes the flags of `eyescribe tune`.
"""

from checkout import run

if __name__ == "__main__":
    run("tune", "r2gen")
