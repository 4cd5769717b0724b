"""The backend for Dask arrays: each step runs the CPU's kernels on every block of rows, and merges the small results.

No worker keeps anything from one step to the next. So Dask can move a block, spill it, or make it again after a worker
has died, and the fit goes on.
"""
