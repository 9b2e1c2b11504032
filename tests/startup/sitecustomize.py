"""Runs first in each process that a test starts, Ray's own too.

The tests start about a thousand, and most do little but import. This does for them what
`eyescribe.settings.tune_process` does for a command, which saves a third of that time.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
