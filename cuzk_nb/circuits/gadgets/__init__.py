"""Building blocks for circuits. Each one constrains what it assumes of its arguments."""
