"""The functions that Python users call as `eyescribe.train` and so on. The commands call them too.

Each checks what it can before it imports torch, Ray or MLflow, so a mistake is refused at once.
"""
