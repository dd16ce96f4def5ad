"""Each test process runs this first: collecting garbage among torch's objects costs it seconds."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
