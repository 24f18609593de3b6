"""Proving on a Dask cluster. Dask schedules and carries, and each worker has an engine."""
