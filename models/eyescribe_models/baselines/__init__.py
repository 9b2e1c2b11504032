"""The eight models that keyword fusion was compared with, adapted to keywords as an input."""
