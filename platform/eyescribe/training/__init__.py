"""Training on Ray.

`prepare` turns a recipe and a dataset into a `Job`. `launch` runs the job's `loop` on Ray Train
workers and yields their epochs, to a `single` run or to a trial of a `sweep`.
"""
