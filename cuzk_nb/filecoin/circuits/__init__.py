"""Filecoin's circuits. Each module states one, in the order of its rows and wires."""
