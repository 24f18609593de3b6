"""The CUDA backend. Only `backend` and `script` need CuPy, so the rest is tested without it."""
