"""A supervised pilot: drafts for an archive's new studies, and signed reports sent back to it.

`watcher` drafts, `signing` signs and sends, and `summary` counts. All three share `history`.
"""
