"""Statements: the clauses that a department keeps writing, and drafts that are made of them.

`clauses` cuts a report, and `meaning` tells which clauses say the same. `discovery` finds a
`template` in many reports, `reading` finds its statements in one, and `composition` writes a draft.
"""
