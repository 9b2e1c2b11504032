"""Where a model looks as it writes, and two measures of whether that means anything."""
