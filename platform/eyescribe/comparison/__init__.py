"""Several models on one split, as tables.

`plan` says what is to be compared, `run` trains and scores it, and `results` sums that up for
`formats` and `page`.
"""
