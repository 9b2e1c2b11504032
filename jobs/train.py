#!/usr/bin/env python3
"""Train one model.

    ray job submit -- jobs/train.py cmn-cpu --data NAME

It takes the flags of `eyescribe train`.
"""

from checkout import run

if __name__ == "__main__":
    run("train")
