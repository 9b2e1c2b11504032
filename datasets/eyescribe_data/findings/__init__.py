"""The findings that a report states, and of which eye."""
