"""From a fused graph to steps on buffers, and from buffers to offsets."""
