"""Starting, finding and sharing out a Ray cluster."""
