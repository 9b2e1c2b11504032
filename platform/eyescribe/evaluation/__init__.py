"""A bundle on a dataset.

`reading` runs it, and `answers` adds the controls'. `run` scores them, and `checks` warns of scores
that would mislead. `contest` sets it against a champion.
"""
