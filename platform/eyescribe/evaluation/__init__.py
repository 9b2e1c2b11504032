"""A bundle on a dataset.

`batch` runs it, `outcomes` sets its answers beside those of the `controls`, and `evaluate` scores
them: against the reports, or against the labels of `truth`.
"""
