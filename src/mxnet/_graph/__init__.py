"""Source graphs: what a Symbol holds, what can be inferred about it, and how it reaches the engine."""
