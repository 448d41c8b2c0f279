"""What the runtime asks of a device, what back ends share, and the simplest of them: the NumPy evaluator."""

from regluon.backend.interface import Backend, DeviceBackend, Executable, Peaks, PlanView, Routine, Runnable

__all__ = ["Backend", "DeviceBackend", "Executable", "Peaks", "PlanView", "Routine", "Runnable"]
