"""Reports over HTTP, with Ray Serve."""
