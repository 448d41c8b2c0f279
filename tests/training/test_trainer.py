import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd

TWO = [mx.cpu(0), mx.cpu(1)]


def parameter(name="w", ctx=None, **options):
    made = gluon.Parameter(name, shape=(2,), **options)
    made.initialize(mx.init.Constant(0), ctx=ctx, default_init=mx.init.Constant(0))
    return made


def give_gradients(made, *slopes):
    for weight, slope in zip(made.list_data(), slopes):
        with autograd.record():
            loss = weight * slope
        loss.backward()


def values(made):
    return [weight[0].asscalar() for weight in made.list_data()]


def test_step_divides_by_the_batch_and_follows_multipliers():
    w = parameter(lr_mult=0.5)
    trainer = gluon.Trainer(
        [w, w, parameter("frozen", grad_req="null")], "sgd", {"learning_rate": 1, "rescale_grad": 3}
    )
    for w.lr_mult in 0.5, 2:
        give_gradients(w, 8)
        trainer.step(4)
    assert values(w) == [-15]


def test_stale_gradients_raise_before_anything_changes_or_are_skipped():
    used, unused = parameter("a"), parameter("b")
    trainer = gluon.Trainer([used, unused], "sgd", {"learning_rate": 1})
    give_gradients(used, 1)
    with pytest.raises(UserWarning, match="'b'"):
        trainer.step(1)
    assert values(used) == [0]
    trainer.step(1, ignore_stale_grad=True)
    trainer.step(1, ignore_stale_grad=True)
    assert values(used) + values(unused) == [-1, 0]


@pytest.mark.parametrize(("kvstore", "expected"), [("device", [-3, -3]), ("teststore", [-3, -3]), (None, [-1, -2])])
def test_contexts_share_gradients_through_a_store(kvstore, expected):
    w = parameter(ctx=TWO)
    trainer = gluon.Trainer([w], "sgd", {"learning_rate": 1, "momentum": 0.5}, kvstore=kvstore)
    give_gradients(w, 1, 2)
    trainer.step(1)
    assert values(w) == expected and trainer.optimizer.num_update == 1


def test_a_stale_replica_adds_nothing():
    w = parameter(ctx=TWO)
    trainer = gluon.Trainer([w], "sgd", {"learning_rate": 1})
    for slopes in (1, 2), (4,):
        give_gradients(w, *slopes)
        trainer.step(1, ignore_stale_grad=True)
    assert values(w) == [-7, -7]


def test_gradients_can_be_changed_between_the_halves_of_a_step():
    w = parameter(ctx=TWO)
    trainer = gluon.Trainer([w], "sgd", {"learning_rate": 1})
    give_gradients(w, 1, 2)
    trainer.allreduce_grads()
    for grad in w.list_grad():
        grad *= grad
    trainer.update(1)
    assert values(w) == [-9, -9]


def test_a_cast_parameter_is_still_updated():
    w = parameter()
    trainer = gluon.Trainer([w], "sgd", {"learning_rate": 1})
    for dtype in "float32", "float64":
        w.cast(dtype)
        give_gradients(w, 1)
        trainer.step(1)
    assert values(w) == [-2]


def test_training_resumes_from_saved_states(tmp_path):
    first, second = parameter(), parameter()
    schedule = mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)
    trainer = gluon.Trainer([first], "sgd", {"momentum": 0.5, "lr_scheduler": schedule})
    give_gradients(first, 4)
    trainer.step(1)
    trainer.save_states(tmp_path / "t.states")
    second.set_data(nd.full(2, -4))
    second.lr_mult = 3
    resumed = gluon.Trainer([second], "adam")
    resumed.load_states(tmp_path / "t.states")
    give_gradients(second, 4)
    resumed.step(1)
    assert values(second) == [-4 - 2 - 6] and resumed.learning_rate == 0.5


def test_an_optimizer_object_keeps_its_own_scale_from_trainer_to_trainer():
    w, made = parameter(), mx.optimizer.SGD(learning_rate=1, rescale_grad=0.5)
    for _ in range(2):
        trainer = gluon.Trainer([w], made)
        give_gradients(w, 8)
        trainer.step(4)
    assert values(w) == [-2]


@pytest.mark.parametrize("kvstore", ["device", None])
@pytest.mark.parametrize("by_file", [False, True])
@pytest.mark.parametrize(("before", "after"), [([0], [1]), ([1], [0, 1]), ([1, 2], [0])])
def test_adam_keeps_count_when_the_contexts_change(tmp_path, kvstore, by_file, before, after):
    """Under a constant gradient each step is the learning rate, but only if the count fits the moments."""
    w = parameter(ctx=list(map(mx.cpu, before)))
    trainer = gluon.Trainer([w], "adam", {"learning_rate": 1}, kvstore=kvstore)
    for contexts in before, before, after, after:
        if w.list_ctx() != list(map(mx.cpu, contexts)):
            trainer.save_states(tmp_path / "states")
            w.reset_ctx(list(map(mx.cpu, contexts)))
            if by_file:
                trainer = gluon.Trainer([w], "adam", kvstore=kvstore)
                trainer.load_states(tmp_path / "states")
        give_gradients(w, 1, 1)
        trainer.step(len(contexts) if kvstore else 1)
    assert values(w) == pytest.approx([-4] * len(after), rel=1e-4)


def test_only_parameters_are_accepted():
    with pytest.raises(ValueError, match="Parameters"):
        gluon.Trainer([nd.ones(1)], "sgd")
