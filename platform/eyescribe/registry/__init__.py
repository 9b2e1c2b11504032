"""Registered models: finding one, and moving its @champion."""
