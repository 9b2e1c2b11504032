"""Reports over HTTP, with Ray Serve.

A request passes `access` and `routes` in the gateway, and goes to a `replica`, which answers a
batch of requests with `drafting`. `releases` says which version they are for. With an archive,
`pilot` drafts its studies and `worklist` shows them.
"""
