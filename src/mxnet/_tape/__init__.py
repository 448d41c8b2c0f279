"""The tape behind `mx.autograd`: how calls are recorded, and how gradients flow back through the record."""
