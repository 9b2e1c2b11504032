"""A bundle on a dataset.

`batch` runs it, and `evaluate` scores its answers beside those of the `controls`.
"""
