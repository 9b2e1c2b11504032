#!/usr/bin/env python3
"""Train what is missing, and score models side by side. The results go to MLflow too.

    ray job submit -- jobs/compare.py memory-ablation --data NAME

It takes the flags of `eyescribe compare`.
"""

from checkout import run

if __name__ == "__main__":
    run("compare")
