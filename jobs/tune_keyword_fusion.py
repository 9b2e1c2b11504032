#!/usr/bin/env python3
"""Sweep the keyword-fusion model's layers and threshold τ, and register the winner.

    ray job submit -- jobs/tune_keyword_fusion.py --data NAME

It takes the flags of `eyescribe tune`.
"""

from checkout import run

if __name__ == "__main__":
    run("tune", "keyword-fusion")
