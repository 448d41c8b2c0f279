"""Random networks, each given twice: as a symbol, and as plain NumPy that shares no code with the engine.

A network is a list of steps `(kind, number, *bodies)`. The number picks one of two shared sets of parameters.
"""

import numpy as np

from mxnet import sym

WIDTH, LOOP_LENGTH = 19, 3
EPSILON, MOMENTUM = 0.1, 0.75
BODY_COUNTS = {"residual": 1, "nested": 1, "foreach": 1, "while": 1, "cond": 2}


def random_steps(rng, depth=2, banned=()):
    kinds = ["dense", "dense", "sin", "norm", "dropout", *(BODY_COUNTS if depth else ())]
    steps = []
    for _ in range(rng.integers(1, 3) + depth):
        kind = rng.choice([kind for kind in kinds if kind not in banned])
        # The reference is told the masks through extra outputs, which only the outermost graph has.
        inner = banned if kind == "residual" else (*banned, "dropout") if kind == "nested" else ("dropout", "norm")
        bodies = [random_steps(rng, depth - 1, inner) for _ in range(BODY_COUNTS.get(kind, 0))]
        steps.append((kind, rng.integers(2), *bodies))
    return steps


def as_symbol(steps):
    """The network's result, then the mask of each dropout."""
    variables, masks = {}, []

    def named(name):
        return variables.setdefault(name, sym.var(name))

    def step(x, kind, number, *bodies):
        if kind == "dense":
            weight, bias = named(f"weight{number}"), named(f"bias{number}")
            return sym.tanh(sym.FullyConnected(x, weight, bias, num_hidden=WIDTH))
        if kind == "sin":
            return sym.sin(x * 1.5)
        if kind == "norm":
            state = [named(f"{name}{number}") for name in ("gamma", "beta", "mean", "var")]
            return sym.BatchNorm(x, *state, eps=EPSILON, momentum=MOMENTUM, fix_gamma=False)
        if kind == "dropout":
            masks.append(sym.Dropout(sym.ones_like(x), p=0.5))
            return x * masks[-1]
        if kind == "residual":
            return x + run(x, bodies[0])
        if kind == "nested":
            inner = run(sym.var("inner"), bodies[0])
            inputs = [x if name == "inner" else named(name) for name in inner.list_inputs()]
            return sym._internal._CachedOp(*inputs, subgraph=inner.tojson())
        if kind == "cond":
            return sym.contrib.cond(named("flag") > 0, lambda: run(x, bodies[0]), lambda: run(x, bodies[1]))
        if kind == "foreach":

            def body(offset, state):
                return sym.broadcast_add(state, offset), run(state, bodies[0])

            seen, last = sym.contrib.foreach(body, sym.arange(LOOP_LENGTH).reshape(-1, 1, 1), x)
            return last + seen.mean(axis=0)
        _, (_, last) = sym.contrib.while_loop(
            lambda count, state: count < 2,
            lambda count, state: ([], [count + 1, run(state, bodies[0])]),
            [named("flag"), x],
            max_iterations=LOOP_LENGTH,
        )
        return last

    def run(x, steps):
        for entry in steps:
            x = step(x, *entry)
        return x

    return sym.Group([run(named("x"), steps), *masks])


def evaluate(steps, values, training, masks):
    """The result, and the new moving statistics. It is analytic, so complex inputs give exact derivatives."""
    updated, masks = dict(values), iter(masks)

    def step(x, kind, number, *bodies):
        if kind == "dense":
            return np.tanh(x @ values[f"weight{number}"].T + values[f"bias{number}"])
        if kind == "sin":
            return np.sin(x * 1.5)
        if kind == "norm":
            mean, variance = values[f"mean{number}"], values[f"var{number}"]
            if training:
                mean = x.mean(axis=0)
                variance = ((x - mean) ** 2).mean(axis=0)
                for name, batch in ((f"mean{number}", mean), (f"var{number}", variance)):
                    updated[name] = MOMENTUM * updated[name] + (1 - MOMENTUM) * batch
            return (x - mean) / np.sqrt(variance + EPSILON) * values[f"gamma{number}"] + values[f"beta{number}"]
        if kind == "dropout":
            return x * next(masks)
        if kind == "residual":
            return x + run(x, bodies[0])
        if kind == "nested":
            return run(x, bodies[0])
        if kind == "cond":
            return run(x, bodies[0 if values["flag"].real[0] > 0 else 1])
        if kind == "foreach":
            total = 0
            for offset in range(LOOP_LENGTH):
                total, x = total + x + offset, run(x, bodies[0])
            return x + total / LOOP_LENGTH
        for _ in range(int(values["flag"].real[0]), 2):
            x = run(x, bodies[0])
        return x

    def run(x, steps):
        for entry in steps:
            x = step(x, *entry)
        return x

    return run(values["x"], steps), updated
