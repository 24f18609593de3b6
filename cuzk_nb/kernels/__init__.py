"""NTT, MSM, batch addition and sparse products, behind one narrow `Backend`."""
