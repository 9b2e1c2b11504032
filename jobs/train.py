#!/usr/bin/env python3
"""Train one model.

    ray job submit -- jobs/train.py cmn-cpu --data NAME

It takes the flags of `eyescribe train`.
"""

import sys

from eyescribe.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
