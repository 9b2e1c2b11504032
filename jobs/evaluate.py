#!/usr/bin/env python3
"""Score a model beside its controls.

    ray job submit -- jobs/evaluate.py NAME@candidate --data NAME

It takes the flags of `eyescribe evaluate`.
"""

from checkout import run

if __name__ == "__main__":
    run("evaluate")
