import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import cntk_lib as ck
from cntk_lib.core import memory
from cntk_lib.data import generator, uniform_cube

NET = ck.Network(ck.Dense(2.0, 0.5), ck.Erf(), ck.Dense(1.0, 0.5))
X, X_TEST = uniform_cube(12, 3, seed=0), uniform_cube(6, 3, seed=1)
Y = (4 * X[:, 0]).sin()


def networks(count, width=8, **options):
    return [NET.module((3,), width, seed, **options) for seed in range(count)]


def torch_sgd(module, y, batches, learning_rate, momentum=0.0, alpha=None, loss="squared"):
    start, module = module, copy.deepcopy(module)

    def model(x):
        return module(x) if alpha is None else alpha * (module(x) - start(x).detach())

    optimiser = torch.optim.SGD(module.parameters(), learning_rate, momentum)
    for rows in batches:
        f, labels = model(X[rows]), y[rows].reshape(len(rows), -1)
        terms = (f - labels) ** 2 / 2 if loss == "squared" else (1 - labels * f).clamp(min=0)
        optimiser.zero_grad()
        (terms.sum() / len(rows) / (alpha or 1) ** 2).backward()
        optimiser.step()
    return model(X_TEST).detach().reshape(6, *y.shape[1:])


@settings(max_examples=20)
@given(
    batch_size=st.sampled_from([1, 5, 12]),
    momentum=st.sampled_from([0.0, 0.8]),
    alpha=st.sampled_from([None, 0.5, 30.0]),
    loss=st.sampled_from(["squared", "hinge"]),
    outputs=st.integers(1, 2),
    count=st.integers(1, 3),
)
def test_matches_torch_sgd(batch_size, momentum, alpha, loss, outputs, count):
    y = X[:, :outputs].sign().squeeze(1)
    rule = {"learning_rate": 0.1, "momentum": momentum, "alpha": alpha, "loss": loss}
    modules = networks(count, outputs=outputs)
    run = ck.train(modules, X, y, steps=7, batch_size=batch_size, check_every=3, seed=4, **rule)
    for k, module in enumerate(modules):
        rng = generator(4, k)
        order = np.concatenate([rng.permutation(12) for _ in range(7)])
        expected = torch_sgd(module, y, order[: 7 * batch_size].reshape(7, -1), **rule)
        np.testing.assert_allclose(run.predict(X_TEST)[k], expected, atol=1e-11)
    np.testing.assert_allclose(run.times, np.array([0, 3, 6, 7]) * 0.1 / (1 - momentum))


@pytest.mark.parametrize("momentum", [0.0, 0.5])
def test_time_is_that_of_gradient_flow(momentum):
    (module,) = networks(1, width=32)
    rate = 0.02 * (1 - momentum)
    run = ck.train(module, X, Y, steps=200, learning_rate=rate, momentum=momentum, alpha=1e5)
    exact, later = ck.gradient_flow(ck.EmpiricalNTK(module), X, Y, X_TEST, [4.0, 4.4]).mean
    assert run.stopped_at == pytest.approx(4.0)
    # Steps of 0.02 blur the time by much less than 0.4.
    assert (run.predict(X_TEST) - exact).norm() < (later - exact).norm() / 10


def test_steps_below_float32_rounding_still_add_up():
    (module,) = networks(1, width=32)
    single, double = (
        ck.train(module, x, Y, steps=400, learning_rate=0.002, alpha=3e3).predict(X_TEST)
        for x in (X.float(), X)
    )
    assert single.dtype == torch.float32
    np.testing.assert_allclose(single, double, atol=20 * 3e3 * torch.finfo(torch.float32).eps)


def test_returns_copies_and_changes_nothing():
    (module,) = networks(1)
    module[0].bias.requires_grad_(False)
    state, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    run = ck.train(module, X, Y, steps=20, learning_rate=0.5, batch_size=4)
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    (trained,) = run.modules
    assert torch.equal(trained.cpu()[0].bias, module[0].bias)
    np.testing.assert_allclose(
        trained(X).detach()[:, 0], ck.train(trained, X, Y, steps=0, learning_rate=1).predict(X)
    )
    final = (trained(X).detach()[:, 0] - Y).square().mean() / 2
    assert run.losses[-1].item() == pytest.approx(final.item())
    assert final < run.losses[0].item()


def test_each_network_stops_at_its_own_tolerance():
    modules = networks(4)
    rule = {"learning_rate": 0.5, "check_every": 2}
    run = ck.train(modules, X, Y, steps=1000, tolerance=0.03, **rule)
    assert len(set(run.stopped_at.tolist())) > 1
    for k, module in enumerate(modules):
        losses = run.losses[k][~run.losses[k].isnan()]
        assert losses[-1] <= 0.03 < losses[-2]
        alone = ck.train(module, X, Y, steps=round(run.stopped_at[k].item() / 0.5), **rule)
        np.testing.assert_allclose(run.predict(X_TEST)[k], alone.predict(X_TEST), atol=1e-12)


def test_validation_keeps_the_best_parameters():
    (module,) = networks(1)
    rule = {"learning_rate": 0.5, "check_every": 5}
    # The labels to validate on are what the network itself predicts after 20 steps.
    labels = ck.train(module, X, Y, steps=20, **rule).predict(X_TEST)
    run = ck.train(module, X, Y, steps=1000, validation=(X_TEST, labels), patience=3, **rule)
    assert (run.stopped_at.item(), run.times[-1].item()) == (20 * 0.5, 35 * 0.5)
    np.testing.assert_allclose(run.predict(X_TEST), labels)


def test_hinge_stops_when_every_margin_is_met():
    run = ck.train(networks(1)[0], X, X[:, 0].sign(), steps=10**5, learning_rate=2, loss="hinge")
    assert run.losses[-1] == 0
    assert (run.predict(X) * X[:, 0].sign()).min() >= 1


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(1, 2, batch_first=True, dtype=torch.float64)

    def forward(self, x):
        return self.cell(x[:, :, None])[0][:, -1, :1]


def other_activation():
    relu = ck.Network(ck.Dense(2.0, 0.5), ck.Relu(), ck.Dense(1.0, 0.5))
    modules = [*networks(1), relu.module((3,), 8)]
    for module in modules:  # so that they agree at the start
        nn.init.zeros_(module[-1].weight)
    return modules


def frozen_first_layers():
    modules = networks(2)
    for module in modules:
        module[0].requires_grad_(False)
    return modules


@pytest.mark.parametrize(
    "build", [other_activation, frozen_first_layers, lambda: [Recurrent(), Recurrent()]]
)
def test_networks_that_cannot_run_as_one(build):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        modules = build()
    run = ck.train(modules, X, Y, steps=5, learning_rate=0.3)
    for predicted, module in zip(run.predict(X_TEST), modules, strict=True):
        np.testing.assert_allclose(
            predicted, torch_sgd(module, Y, [range(12)] * 5, 0.3), atol=1e-12
        )


def test_tokens():
    table = nn.Embedding.from_pretrained(torch.zeros(3, 1), freeze=False)
    run = ck.train([table, table], [[0], [2]], [1.0, -1.0], steps=1, learning_rate=2)
    assert run.predict([[0], [1], [2]]).tolist() == [[1.0, 0.0, -1.0]] * 2


def test_grouping_does_not_change_the_result(monkeypatch):
    def predictions():
        run = ck.train(networks(3), X, Y, steps=9, learning_rate=0.3, batch_size=5, alpha=2)
        return run.predict(X_TEST)

    together = predictions()
    monkeypatch.setattr("cntk_lib.nets.empirical_ensemble.Ensemble.batch", lambda *_: 2)
    np.testing.assert_allclose(predictions(), together, atol=1e-12)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.device("meta")]
)
def test_ignores_the_callers_context(context):
    modules = networks(2)
    rule = {"steps": 3, "learning_rate": 0.3, "batch_size": 5, "alpha": 2}
    with context():
        predicted = ck.train(modules, X, Y, **rule).predict(X_TEST)
    assert torch.equal(predicted, ck.train(modules, X, Y, **rule).predict(X_TEST))


@pytest.mark.parametrize("steps", [40, 2000])
def test_diverges_just_past_the_stable_rate(steps):
    (module,) = networks(1)
    limit = 2 / torch.linalg.eigvalsh(ck.EmpiricalNTK(module)(X) / 12)[-1].item()
    run = ck.train(module, X, Y + 1, steps=40, learning_rate=0.95 * limit, alpha=1e6)
    assert run.losses[-1] < run.losses[0]
    with pytest.raises(ValueError, match=r"diverged by step \d+: lower learning_rate"):
        ck.train(module, X, Y + 1, steps=steps, learning_rate=1.05 * limit, alpha=1e6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module": []}, "empty list"),
        ({"module": networks(1) + networks(1, width=9)}, r"module\[1\]"),
        ({"module": nn.Sequential(*networks(1), nn.Dropout())}, "random numbers"),
        ({"module": networks(1, outputs=2)}, "2 outputs but y has 1"),
        ({"x": X[:, :2]}, "fails on the points"),
        ({"y": Y[:5]}, "rows"),
        ({"y": Y * 1e200}, "not finite before training"),
        ({"steps": -1}, "steps"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"batch_size": 0}, "batch_size"),
        ({"momentum": 1}, "momentum"),
        ({"alpha": 0}, "alpha"),
        ({"loss": "mse"}, "loss must"),
        ({"loss": "hinge"}, "every label"),
        ({"tolerance": math.nan}, "tolerance"),
        ({"validation": X}, "validation must be a pair"),
        ({"validation": (X[:, :2], Y)}, "validation has shapes"),
        ({"patience": 0}, "patience"),
        ({"check_every": 0}, "check_every"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input(change, message):
    arguments = {"module": networks(1), "x": X, "y": Y, "steps": 1, "learning_rate": 0.1}
    with pytest.raises(ValueError, match=message):
        ck.train(**arguments | change)


def test_bad_points_to_predict():
    run = ck.train(networks(2), X, Y, steps=0, learning_rate=1)
    assert run.predict(X[:0]).shape == (2, 0)
    with pytest.raises(ValueError, match="training points had shape"):
        run.predict(X[:, :2])


def test_refuses_what_cannot_fit(monkeypatch):
    modules, x = networks(1, width=2000), uniform_cube(2000, 3)
    monkeypatch.setattr(memory, "free_bytes", lambda device: 10**7)
    with pytest.raises(MemoryError, match="batch_size"):
        ck.train(modules, x, x[:, 0], steps=1, learning_rate=0.1)
