"""Users' files to dataset versions."""
