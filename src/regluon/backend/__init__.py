"""What the runtime asks of a device, what back ends share, and the simplest of them: the NumPy evaluator."""

# ruff: noqa: F401
from regluon.backend.interface import Backend, DeviceBackend, Executable, Peaks, PlanView, Routine, Runnable
