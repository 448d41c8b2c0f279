"""Small helpers that know nothing of arrays or graphs, for every other layer."""
