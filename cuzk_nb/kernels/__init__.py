"""The NTT, the MSM and sparse products, on the CPU or on a GPU through the `Backend` interface."""
