"""Proving on a Dask cluster, whose workers each call the scheduler of their own process."""
