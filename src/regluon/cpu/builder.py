"""Writing LLVM IR as text, with Python's operators for arithmetic and `with` and `for` for control flow."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Union, overload

import numpy as np

from regluon.dtypes import bfloat16, is_bfloat16


class Type(NamedTuple):
    kind: str
    """NumPy's letters, f, i, u and b; p for a pointer; or h for bfloat16, which LLVM sees as its bits alone."""
    bits: int
    lanes: int = 0
    """0 for a scalar."""

    @staticmethod
    def of(dtype: np.dtype, lanes: int = 0) -> Type:
        if is_bfloat16(dtype):
            return Type("h", 16, lanes)
        return Type(dtype.kind, 1 if dtype.kind == "b" else dtype.itemsize * 8, lanes)

    @property
    def element(self) -> Type:
        return Type(self.kind, self.bits)

    @property
    def size(self) -> int:
        """Of an element, in bytes."""
        return max(1, self.bits // 8)

    @property
    def mangled(self) -> str:
        element = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def like(self, other: Type) -> Type:
        """`other`'s element, in as many lanes as this type has."""
        return Type(other.kind, other.bits, self.lanes)

    def __str__(self) -> str:
        element = "ptr" if self.kind == "p" else _FLOAT_NAMES[self.bits] if self.kind == "f" else f"i{self.bits}"
        return f"<{self.lanes} x {element}>" if self.lanes else element


_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}
F16, BF16 = Type("f", 16), Type("h", 16)
BOOL, BYTE, I32, I64, F32, POINTER = (
    Type("b", 1),
    Type("u", 8),
    Type("i", 32),
    Type("i", 64),
    Type("f", 32),
    Type("p", 64),
)


Number = Union["Register", float]
"""What can stand beside a register."""
Index = Union["Register", int]
"""An integer that is known either now or when the code runs."""
_Operator = Callable[["Register", Number], "Register"]


def _arithmetic(floating: str, signed: str, unsigned: str = "", reflected: bool = False) -> _Operator:
    def method(self: Register, other: Number) -> Register:
        if type(other) is int and self.type.kind != "f" and other == {"add": 0, "mul": 1}.get(signed):
            return self
        opcode = floating if self.type.kind == "f" else signed if self.type.kind == "i" else unsigned or signed
        a, b = (self, self.lift(other))[:: -1 if reflected else 1]
        return self.builder.assign(self.type, f"{opcode} {a}, {b.name}")

    return method


def _comparison(relation: str) -> _Operator:
    def method(self: Register, other: Number) -> Register:
        if self.type.kind == "f":
            opcode = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            opcode = "icmp " + ("" if relation in ("eq", "ne") else "s" if self.type.kind == "i" else "u") + relation
        return self.builder.assign(self.type.like(BOOL), f"{opcode} {self}, {self.lift(other).name}")

    return method


class Register:
    """A value in the function being written. Python numbers beside one take its type."""

    __slots__ = ("builder", "name", "type")

    def __init__(self, builder: Builder, value_type: Type, name: str) -> None:
        self.builder, self.type, self.name = builder, value_type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def lift(self, other: Number) -> Register:
        return other if isinstance(other, Register) else self.builder.constant(self.type, other)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv"), _arithmetic("fdiv", "sdiv", "udiv", True)
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    equals, differs = _comparison("eq"), _comparison("ne")

    def __neg__(self) -> Register:
        return self.builder.assign(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Register:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a register has no value until the code runs")

    def select(self, a: Number, b: Number) -> Register:
        typed = a if isinstance(a, Register) else b if isinstance(b, Register) else self.builder.constant(I64, 0)
        return self.builder.assign(typed.type, f"select {self}, {typed.lift(a)}, {typed.lift(b)}")

    def min(self, other: Number) -> Register:
        """`other` if either is NaN."""
        return (self < other).select(self, other)

    def max(self, other: Number) -> Register:
        return (self > other).select(self, other)

    def convert(self, opcode: str, element: Type) -> Register:
        target = self.type.like(element)
        return self.builder.assign(target, f"{opcode} {self} to {target}")

    def intrinsic(self, name: str, *others: Number) -> Register:
        """An LLVM intrinsic whose operands and result all have this type."""
        return self.builder.call(f"@llvm.{name}.{self.type.mangled}", self.type, self, *map(self.lift, others))

    def fma(self, factor: Number, addend: Number) -> Register:
        return self.intrinsic("fmuladd", factor, addend) if self.type.kind == "f" else self * factor + addend

    def splat(self, lanes: int) -> Register:
        first = self.builder.undefined(self.type._replace(lanes=lanes)).insert(0, self)
        return first.shuffle(first, [0] * lanes)

    def lane(self, index: int) -> Register:
        return self.builder.assign(self.type.element, f"extractelement {self}, i32 {index}")

    def insert(self, index: int, element: Register) -> Register:
        return self.builder.assign(self.type, f"insertelement {self}, {element}, i32 {index}")

    def shuffle(self, other: Register, picks: Sequence[int]) -> Register:
        order = self.builder.vector(I32, picks)
        return self.builder.assign(self.type._replace(lanes=len(picks)), f"shufflevector {self}, {other}, {order}")

    def offset(self, count: Index, element: Type = BYTE) -> Register:
        """This pointer, moved by `count` elements; or several pointers, for a vector of counts."""
        if type(count) is int and count == 0:
            return self
        count = self.builder.index(count)
        stored = BYTE if element.kind == "b" else element.element
        return self.builder.assign(count.type.like(POINTER), f"getelementptr {stored}, {self}, {count}")

    def load(self, value_type: Type = I64, mask: Register | None = None) -> Register:
        """Lanes that `mask` leaves out are zero, and their memory is not touched."""
        if mask is None:
            return self.builder.assign(value_type, f"load {value_type}, {self}, align {value_type.size}")
        name = f"@llvm.masked.{'gather' if self.type.lanes else 'load'}.{value_type.mangled}.{self.type.mangled}"
        alignment, zero = self.builder.constant(I32, value_type.size), self.builder.constant(value_type, 0)
        return self.builder.call(name, value_type, self, alignment, mask, zero)

    def prefetch(self, for_writing: bool = False, level: int = 1) -> None:
        """A hint, which is safe at any address."""
        flags = (self.builder.constant(I32, flag) for flag in (for_writing, 4 - level, 1))
        self.builder.call("@llvm.prefetch.p0", None, self, *flags)

    def store(self, value: Number, mask: Register | None = None) -> None:
        value = self.builder.index(value)
        if mask is None:
            self.builder.emit(f"store {value}, {self}, align {value.type.size}")
        else:
            name = f"@llvm.masked.{'scatter' if self.type.lanes else 'store'}.{value.type.mangled}.{self.type.mangled}"
            self.builder.call(name, None, value, self, self.builder.constant(I32, value.type.size), mask)


class Variable:
    """A slot on the stack, which LLVM turns into registers."""

    def __init__(self, builder: Builder, first: Number) -> None:
        self.type = builder.index(first).type
        self._slot = builder.stack(self.type, 1)
        self.set(first)

    def get(self) -> Register:
        return self._slot.load(self.type)

    def set(self, value: Number) -> None:
        self._slot.store(value)


class Builder:
    """One function."""

    def __init__(self, parameters: Sequence[Type], result: Type | None = None) -> None:
        self.parameters = [Register(self, kind, f"%p{at}") for at, kind in enumerate(parameters)]
        self._result, self._count = result, 0
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, str] = {}

    def text(self, name: str) -> str:
        head = f"define {self._result or 'void'} @{name}({', '.join(map(str, self.parameters))}) nounwind #0 {{"
        attributes = 'attributes #0 = { "min-legal-vector-width"="512" }'
        ending = "unreachable" if self._result else "ret void"
        return "\n".join([head, *self._slots, *self._lines, ending, "}", attributes, *self._declarations.values()])

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def assign(self, value_type: Type, instruction: str) -> Register:
        result = Register(self, value_type, self.fresh("%v"))
        self._lines.append(f"{result.name} = {instruction}")
        return result

    def constant(self, value_type: Type, number: float | np.generic) -> Register:
        if value_type.kind == "f":
            rounded = float(np.dtype(f"f{value_type.size}").type(number))
            text = "0x" + struct.pack(">d", rounded).hex()
        elif value_type.kind == "h":
            text = str(np.array(number, bfloat16()).view(np.int16))
        else:
            text = str(int(number) & 1 if value_type.kind == "b" else int(number))
        return Register(self, value_type, f"splat ({value_type.element} {text})" if value_type.lanes else text)

    def index(self, number: Number) -> Register:
        return number if isinstance(number, Register) else self.constant(I64, number)

    def vector(self, element: Type, numbers: Sequence[int]) -> Register:
        return Register(self, element._replace(lanes=len(numbers)), f"<{', '.join(f'{element} {x}' for x in numbers)}>")

    def undefined(self, value_type: Type) -> Register:
        return Register(self, value_type, "poison")

    def stack(self, element: Type, count: int) -> Register:
        slot = Register(self, POINTER, self.fresh("%s"))
        self._slots.append(f"{slot.name} = alloca {f'[{count} x {element}], align 64' if count > 1 else element}")
        return slot

    def variable(self, first: Number) -> Variable:
        return Variable(self, first)

    @overload
    def call(self, function: str | Register, result: Type, *arguments: Index) -> Register: ...
    @overload
    def call(self, function: str | Register, result: None, *arguments: Index) -> None: ...
    def call(self, function: str | Register, result: Type | None, *arguments: Index) -> Register | None:
        """Call a function by name, or through a pointer."""
        given = [self.index(argument) for argument in arguments]
        if isinstance(function, str):
            types = ", ".join(str(argument.type) for argument in given)
            self._declarations[function] = f"declare {result or 'void'} {function}({types})"
        text = f"call {result or 'void'} {getattr(function, 'name', function)}({', '.join(map(str, given))})"
        if result:
            return self.assign(result, text)
        self.emit(text)
        return None

    def label(self, name: str) -> None:
        """Start a block, falling into it from the one before."""
        self._lines += [f"br label %{name}", f"{name}:"]

    def jump(self, name: str) -> None:
        self._lines += [f"br label %{name}", f"{self.fresh('dead')}:"]

    def jump_if(self, condition: Register, name: str) -> None:
        otherwise = self.fresh("next")
        self._lines += [f"br {condition}, label %{name}, label %{otherwise}", f"{otherwise}:"]

    def leave(self, value: Index | None = None) -> None:
        self._lines += ["ret void" if value is None else f"ret {self.index(value)}", f"{self.fresh('dead')}:"]

    @contextlib.contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        then, end = self.fresh("then"), self.fresh("end")
        self._lines += [f"br {condition}, label %{then}, label %{end}", f"{then}:"]
        yield
        self.label(end)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """A loop that runs until a jump to the label that it gives."""
        top, end = self.fresh("top"), self.fresh("end")
        self.label(top)
        yield end
        self._lines += [f"br label %{top}", f"{end}:"]

    @contextlib.contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Register]:
        counter, top = self.variable(start), self.fresh("loop")
        with self.when(self.index(start) < stop):
            self.label(top)
            position = counter.get()
            yield position
            counter.set(following := position + step)
            self.jump_if(following < stop, top)
