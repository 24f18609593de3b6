"""The witness program, which computes a witness from inputs, and the witness that it gives."""
