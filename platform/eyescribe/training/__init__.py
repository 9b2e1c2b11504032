"""Training.

`prepare` turns a recipe and a dataset into a `TrainingPlan`. The `loop` carries it out and yields
epochs: in this process, in a `trial` of `ray_tune`, or on the workers of `ray_train`.
"""
