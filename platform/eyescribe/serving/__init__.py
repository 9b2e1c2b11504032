"""Reports over HTTP, with Ray Serve.

A request passes `admission` and `routes` in the `gateway`, and goes as an `Order` to a `replica`,
which answers a batch of them with `drafting`. `releases` says which version they are for.
"""
