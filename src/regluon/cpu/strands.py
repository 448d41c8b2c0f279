"""Strands: each is one thread's way through the parts of a chain, with registers and scratch memory of its own."""

from __future__ import annotations

from regluon.cpu.builder import I64, Builder
from regluon.cpu.driver import ARENA, FILE_BYTES_WORD, SCRATCH, Instruction
from regluon.cpu.launch import Argument, KernelBuilder
from regluon.cpu.loops import share
from regluon.cpu.target import Target
from regluon.cpu.threads import update
from regluon.ir.records import record

FORK_ARGUMENTS = 8


@record
class Strand:
    """The kernel of a FORK, with a task for each strand. It takes the parts of its own share, and then helps others.

    Its arguments are the position that follows them, where a part's instructions start and stop, the numbers of parts
    and of strands, the register for the part's number, the first of the zeroed registers that count the claims on each
    share, and the bytes of a strand's scratch memory.
    """

    def emit(self, target: Target) -> Builder:
        b = KernelBuilder()
        arguments, shared, strand = b.parameters
        following, start, stop, parts, strands, number, claims, scratch = b.sizes(
            [Argument(at) for at in range(FORK_ARGUMENTS)]
        )
        table = arguments.offset(FORK_ARGUMENTS - following, I64)
        size = table.offset(FILE_BYTES_WORD, I64).load()
        registers = shared.offset((strand + 1) * size)
        with b.loop(0, size, 8) as at:
            registers.offset(at).store(shared.offset(at).load())
        registers.offset(SCRATCH, I64).store(shared.offset(ARENA, I64).load() + strand * scratch)
        with b.loop(strand, strand + strands) as turn:
            owner = turn % strands
            first, last = share(owner, strands, parts)
            with b.forever() as exhausted:
                part = first + update("add", shared.offset(claims + owner, I64), 1)
                b.jump_if(part >= last, exhausted)
                registers.offset(number, I64).store(part)
                position = b.variable(start)
                with b.forever() as done:
                    b.jump_if(position.get().equals(stop), done)
                    Instruction(table.offset(position.get(), I64), registers).execute(position)
        return b
