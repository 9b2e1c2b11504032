"""A bundle on a dataset.

`reading` collects its answers and the controls'. `run` scores them, and `checks` warns of scores
that would mislead.
"""
