"""Sparse storage, below the array classes: its forms, the operators that exploit them, and their place in graphs."""
