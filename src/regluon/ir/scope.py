"""What a lowering may know and do beyond computing its outputs."""

from __future__ import annotations

from collections.abc import Callable

from regluon.ir.graph import GraphError, Value


class Scope:
    """The mode of the call that a graph is built for, its random keys, and the inputs that it overwrites."""

    def __init__(self, training: bool, key_at: Callable[[int], Value]) -> None:
        self.training = training
        self.training_gradient = training
        """If not, a call that trains is differentiated as at inference, where the two gradients differ."""
        self.draws = 0
        self.updates: dict[Value, Value] = {}
        self._key_at = key_at

    def draw_key(self) -> Value:
        """A uint64 scalar that differs from call to call, and from every other key of this call."""
        self.draws += 1
        return self._key_at(self.draws - 1)

    def current(self, target: Value) -> Value:
        """The last value given to `target` by `update`, or `target` itself. Build an update on this."""
        return self.updates.get(target, target)

    def update(self, target: Value, value: Value) -> None:
        """Overwrite an input after the call. An update of any other value could not be observed, and is dropped."""
        if value.type != target.type:
            raise GraphError(f"cannot overwrite {target.type} with {value.type}")
        self.updates[target] = value
