"""The HTTP server of `zoo serve`. It calls the same pipelines as the command.

A request passes `guard.py`, becomes a job (`jobs.py`), and reaches the module of its API. That runs
a pipeline in a thread, whose engine shares batches with other requests (`batching.py`).
"""
