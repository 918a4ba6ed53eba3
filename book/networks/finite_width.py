# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (finite-width)=
# # Finite width
#
# {ref}`wide-training` showed that an infinitely wide network is a kernel method. No real network
# is infinitely wide. How far is it from the limit, and is it better or worse?
#
# {cite:t}`gabriel2020` names three things that are random in a finite network: the function it
# starts from, the kernel it starts with, and the way that kernel changes. Training $f - f_0$
# removes the first. Following {cite:t}`geiger2019`, the talk gives the other two as powers of the
# number of parameters $P$.
#
# We derive those powers and measure them. They lead to a surprise: a network with more parameters
# than data can get *better* as it grows.

# %%
import copy

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
import torch
from IPython.display import Markdown

import cntk_lib as ck

ck.plot.use_style()

study = ck.studies.finite_width
result, recorded = ck.studies.run("finite-width"), ck.studies.recorded("finite-width")

# %% [markdown]
# One problem serves the whole chapter. The points are uniform in a cube of dimension
# $d$ = {eval}`study.DIM`, and the target is $f^\star(x) = x_1 + \cos 2 x_2$. Training labels carry
# noise of standard deviation {eval}`study.NOISE_STD`.
#
# The networks are those of {ref}`deep-ntk`, with $L$ hidden layers of width $h$. Unless we say
# otherwise, $L = 2$ and the activation is erf.
#
# The cell above has trained them for this page, and loaded a larger recorded run from the same
# seed. The data stay fixed, so every mean and error bar is over the random start alone.
#
# ## The kernel starts at random
#
# Write $\Theta_t$ for a network's tangent kernel at time $t$, and $\Theta$ for the limit. The
# *spread* is the size of $\Theta_0 - \Theta$.
#
# With one hidden layer, $\Theta_0$ is a mean over $h$ independent neurons. So the spread is of
# order $1/\sqrt h$.
#
# A second hidden layer brings $h^2$ more weights, and we might hope for a spread of $1/h$. But
# their terms are not independent. The gradient for the weight from neuron $j$ to neuron $i$ is
# $\delta_i\, a_j / h$, where $a_j$ is the output of neuron $j$, and $\delta_i/\sqrt h$ is the
# derivative of $f$ with respect to the input of neuron $i$. Summed over $i$ and $j$, they add
#
# $$
# \Big( \frac1h \sum_i \delta_i(x)\, \delta_i(x') \Big)
# \Big( \frac1h \sum_j a_j(x)\, a_j(x') \Big)
# $$ (eq-finite-product)
#
# to the kernel. That is a product of two means over $h$ neurons, and again errs by $1/\sqrt h$.
#
# **It is the width that counts.** To speak of $P$ we must convert:
#
# $$
# \text{spread} \sim h^{-1/2} \sim
# \begin{cases}
# P^{-1/2} & L = 1, \; P \propto h, \\
# P^{-1/4} & L \ge 2, \; P \propto h^2 .
# \end{cases}
# $$ (eq-finite-spread)
#
# ## The kernel drifts
#
# The *drift* is the size of $\Theta_t - \Theta_0$. Each neuron moves by about $1/\sqrt h$ in
# training, so we might expect a drift of that order too. It is much smaller.
#
# To see why, take one hidden layer, $f = \sum_i \psi_i / \sqrt h$, with neurons
# $\psi(x) = v\, \sigma(w x)$. Each adds $\nabla\psi(x) \cdot \nabla\psi(x')/h$ to the kernel,
# where $\nabla$ acts on its own $v$ and $w$. By the chain rule, gradient flow on a cost $C$ gives
#
# $$
# \frac{d\Theta_t(x, x')}{dt} = -\frac1{\sqrt h} \sum_{j=1}^p \frac{\partial C}{\partial f(x_j)}\;
# \frac1h \sum_{i=1}^h T_i(x, x', x_j) ,
# $$ (eq-finite-hierarchy)
#
# where $T = \nabla \big( \nabla\psi(x) \cdot \nabla\psi(x') \big) \cdot \nabla\psi(x_j)$. This is
# the first step of the *neural tangent hierarchy*, which the talk credits to Huang and Yau.
#
# (check-finite-odd)=
# Sympy finds that $T$ changes sign with the output weight $v$, whatever the activation.

# %%
v, w, *inputs = sp.symbols("v w x_1 x_2 x_3")
sigma = sp.Function("sigma")


def gradient(f):
    return sp.Matrix([f.diff(v), f.diff(w)])


first, second, third = (gradient(v * sigma(w * each)) for each in inputs)
T = sp.expand(gradient(first.dot(second)).dot(third))
assert T != 0 and sp.expand(T.subs(v, -v) + T) == 0

# %% [markdown]
# At the start $v$ is as often negative as positive. So the changes of the neurons nearly cancel,
# and the mean of the $T_i$ is itself only $1/\sqrt h$. Training upsets the balance by no more than
# that. With the factor in front of {eq}`eq-finite-hierarchy`,
#
# $$
# \text{drift} \sim h^{-1} \sim
# \begin{cases}
# P^{-1} & L = 1, \\
# P^{-1/2} & L \ge 2 .
# \end{cases}
# $$ (eq-finite-drift)
#
# We have argued this for one hidden layer only, and leave two to the experiment. It trains
# $f - f_0$ for a fixed time on {eval}`result.parameters["kernel_points"]` points, and compares
# Gram matrices.


# %% tags=["hide-input"] mystnb={"figure": {"caption": "Spread and drift of the tangent kernel of erf networks, relative to the size of its limit. Filled markers are the recorded run, open ones this page's. Dashed lines have the predicted slopes. With the same number of parameters, the shallow network is far closer to its limit, because it is far wider.", "name": "fig-finite-kernel"}}
def both_runs(ax, name, depth=2, **style):
    ring = {"markerfacecolor": "none", "markersize": 9, "label": None}  # the filled one shows in it
    for run, look in ((recorded, {}), (result, ring)):
        curve = study.against_parameters(run.curves[name], depth)
        curve.plot(ax, linestyle="none", **style | look)
    ax.set(xlabel="parameters $P$")


def guide(ax, name, depth=2):
    curve = study.against_parameters(recorded.curves[name], depth)
    ck.plot.power_law(ax, curve.sizes, curve.mean[-1], study.EXPONENTS[name] / depth)


figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.4), sharey=True)
powers = {1: ("-1/2", "-1"), 2: ("-1/4", "-1/2")}
for ax, depth, title in zip(axes, (1, 2), ("one hidden layer", "two hidden layers"), strict=True):
    looks = zip(("spread", "drift"), powers[depth], ("C0", "C1"), "os", strict=True)
    for what, power, colour, marker in looks:
        name, label = f"{what} erf L={depth}", f"{what}, $P^{{{power}}}$"
        both_runs(ax, name, depth, color=colour, marker=marker, label=label)
        guide(ax, name, depth)
    ax.set(title=title, ylabel=r"size, relative to $\Theta$" if depth == 1 else "")
    ax.legend(loc="lower left", frameon=True)
plt.show()

# %% [markdown]
# Here are the exponents of the recorded run, with 95% intervals, and with the ReLU beside erf.
# An exponent of 0.5 means a fall as $h^{-0.5}$, or $P^{-0.5}$. The ReLU's drift has a prediction of
# its own, which we derive below.

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
rows = ["| | $L$ | In $h$: theory | fitted | In $P$: theory | fitted |", "|---" * 6 + "|"]
for name, theory in study.EXPONENTS.items():
    if "L=" in name:
        curve, (what, depth) = recorded.curves[name], name.split(" L=")
        in_h, in_P = curve.exponent(), study.against_parameters(curve, int(depth)).exponent()
        cells = f"{theory:.2f} | {in_h:.2f} | {theory / int(depth):.2f} | {in_P:.2f}"
        rows.append(f"| {what.replace(' ', ', ')} | {depth} | {cells} |")
Markdown("\n".join(rows))

# %% [markdown]
# The predictions are leading terms. The next term is smaller by a factor like the spread itself,
# about $2/\sqrt h$, and tilts a fit that starts at a small width. The drift of erf networks shows
# this, with exponents a little below 1. Our checks allow for the tilt, and for four standard errors.
#
# (check-finite-exponents)=
# The talk's slides attach both $P^{-1/4}$ and $P^{-1/2}$ to the kernel at $t = 0$. The second
# belongs to the drift. Both need two hidden layers: with one, as in Part I, the exponents are twice
# as large.


# %%
def falls_as(curve, exponent):
    """Whether a curve over widths has this exponent, within noise and tilt."""
    fit, (narrow, wide) = curve.exponent(), curve.sizes[[0, -1]]
    tilt = np.log(1 + 2 / narrow**0.5) / np.log(wide / narrow)
    return abs(fit.value - exponent) < 4 * fit.stderr + tilt


for run in (result, recorded):
    for depth in (1, 2):
        spread, drift = (run.curves[f"{what} erf L={depth}"] for what in ("spread", "drift"))
        assert falls_as(spread, 1 / 2) and falls_as(run.curves[f"spread ReLU L={depth}"], 1 / 2)
        assert falls_as(drift, 1) and not falls_as(drift, 1 / 2)

        # In P, each is nearer the talk's exponent than twice it only with two hidden layers.
        for curve, talk in ((spread, 1 / 4), (drift, 1 / 2)):
            in_P = study.against_parameters(curve, depth).exponent().value
            assert (in_P < 1.5 * talk) == (depth == 2)

# %% [markdown]
# ### The ReLU drifts more
#
# The term $T$ holds a second derivative of $\sigma$, which the ReLU does not have. Its slope is a
# *gate*, either shut or open, and jumps when the neuron's input crosses zero.
#
# Inputs move by $1/\sqrt h$, so at each point about $\sqrt h$ of the $h$ gates switch. Each
# changes the kernel by $1/h$, up or down at random. Together they change it by
#
# $$
# \frac{\sqrt{\sqrt h}}{h} = h^{-3/4} .
# $$ (eq-finite-gates)
#
# This estimate is ours, and not the talk's. The ReLU's drift should be a mixture of $h^{-3/4}$ and
# $h^{-1}$, in which the first wins only slowly. That is why its fitted exponents lie in between.
#
# (check-finite-gates)=
# We can separate the two parts. Give a trained network its old gates back, and what remains of the
# drift is the smooth part.


# %%
class OldGates(torch.nn.Module):
    def __init__(self, start, end):
        super().__init__()
        self.old, self.hidden, self.output = start[0], end[0], end[2]

    def forward(self, x):
        return self.output(self.hidden(x) * (self.old(x) > 0))


shallow, (few_x, few_y, _, _) = study.network("ReLU", depth=1), study.problem(16)


def drift_parts(starts):
    """For each network, the drift with its old gates, and what switching them adds."""
    ends = ck.train(starts, few_x, few_y, steps=40, learning_rate=0.25, alpha=1, device="cpu")
    for start, end in zip(starts, ends.modules, strict=True):
        before, held, after = (
            ck.EmpiricalNTK(f)(few_x) for f in (start, OldGates(start, end), end)
        )
        yield (held - before).norm(), (after - held).norm()


def new(net, width, count):
    return [net.module((study.DIM,), width, seed, dtype=torch.float32) for seed in range(count)]


widths = [64, 512, 4096]
parts = np.array([list(drift_parts(new(shallow, h, 16))) for h in widths])
smooth, switched = (ck.Curve(widths, part) for part in parts.T)
assert falls_as(smooth, 1) and falls_as(switched, 3 / 4) and switched.exponent().high < 1
assert switched.ratio(smooth, 4096).low > switched.ratio(smooth, stop=64).high

for depth in (1, 2):
    mixture = recorded.curves[f"drift ReLU L={depth}"].exponent()
    assert 3 / 4 - 3 * mixture.stderr < mixture.value < 1

# %% [markdown]
# The smooth part has the exponent {eval}`f"{smooth.exponent():.2f}"`, and the gates have
# {eval}`f"{switched.exponent():.2f}"`. Either way, in a wide network the drift is far smaller than
# the spread.
#
# ## Bias and variance
#
# A random kernel gives a random predictor. Let $\bar f$ be the mean of the trained function over
# all starts. The squared error at a test point splits in two:
#
# $$
# \mathbb E\, (f - f^\star)^2 =
# \underbrace{(\bar f - f^\star)^2}_{\text{bias}}
# + \underbrace{\mathbb E\, (f - \bar f)^2}_{\text{variance}} .
# $$ (eq-finite-split)
#
# As in the talk, "bias" means this square, averaged over test points. It has nothing to do with a
# neuron's bias. The variance is never negative, so randomness in the predictor always costs.
#
# It can be averaged away. An *ensemble* of $M$ networks, trained from different starts, predicts
# with the mean of their outputs. Its error is
#
# $$
# \text{bias} + \frac{\text{variance}}{M} .
# $$ (eq-finite-ensemble)
#
# (check-finite-split)=
# We train 64 narrow networks until they fit the data. One half gives us the bias and the variance.
# With those we predict the errors of ensembles drawn from the other half.

# %%
x, y, x_test, target = study.problem(64)
starts = new(study.network(), width=32, count=64)
descent = {"steps": 1000, "learning_rate": 0.6, "momentum": 0.8, "tolerance": 1e-5}
trained = ck.train(starts, x, y, alpha=1, **descent)  # alpha=1 trains f − f₀
half, other_half = trained.predict(x_test).chunk(2)
bias, variance = study.bias_variance(half, target)

members = np.array([1, 2, 4, 8])
# Four independent groups of eight networks, each cut into ensembles of M.
means = [other_half.view(4, -1, M, len(target)).mean(2) for M in members]
errors = [(f - target).square().mean((1, 2)) for f in means]
ensembles = ck.Curve(members, torch.stack(errors, dim=1))

# The standard error of one half's mean error, times √2 since both halves are random.
noise = (half - target).square().mean(1).std().item() * (2 / len(half)) ** 0.5
assert np.allclose(ensembles.mean, bias + variance / members, rtol=0, atol=3 * noise)
assert ensembles.mean[0] - ensembles.mean[-1] > 3 * noise

# %% [markdown]
# One network has the error {eval}`f"{ensembles.mean[0]:.2f}"`, and the mean of eight has
# {eval}`f"{ensembles.mean[-1]:.2f}"`. The predictions were {eval}`f"{bias + variance:.2f}"` and
# {eval}`f"{bias + variance / 8:.2f}"`.
#
# ### The variance falls as $P^{-1/2}$
#
# Neglect the drift. Then a network that trains $f - f_0$ ends at kernel regression,
# $k(x)^\top K^{-1} y$, with its *own* kernel $\Theta_0$. If $k$ and $K$ are off their limits by
# $\Delta k$ and $\Delta K$, then to first order the prediction is off by
#
# $$
# \Delta f(x) = \big( \Delta k(x) - \Delta K\, K^{-1} k(x) \big)^\top K^{-1} y .
# $$ (eq-finite-response)
#
# So $f$ fluctuates as the spread does, by $h^{-1/2} \sim P^{-1/4}$. The variance is the square of
# that, $1/h \sim P^{-1/2}$.
#
# (check-finite-variance)=
# The drift that we neglected should move $f$ by only $1/h$. So the mean squared distance of a
# network from regression with its own $\Theta_0$ should fall twice as steeply as the variance.

# %%
for run in (result, recorded):
    from_start, from_drift = run.curves["centred variance"], run.curves["centred from own kernel"]
    assert run.curves["centred training"].errors.max() < 1e-4  # they all fit the data
    assert falls_as(from_start, 1) and not falls_as(from_start, 2)
    assert falls_as(from_drift, 2) and not falls_as(from_drift, 1)
    assert from_drift.mean[-1] < from_start.mean[-1] / 2

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Networks that train $f - f_0$ on 64 points. Left: the variance, and the part of the function that the initial kernel does not explain, with the predicted slopes. Open markers are this page's run. Right: in the recorded run, the error of one network comes down to that of the limiting kernel. The mean network is near it all along.", "name": "fig-finite-variance"}}
figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.4))
both_runs(left, "centred variance", color="C3", label="variance, $P^{-1/2}$")
both_runs(left, "centred from own kernel", color="C2", marker="s", label="due to drift, $P^{-1}$")
guide(left, "centred variance")
guide(left, "centred from own kernel")
left.set(ylabel="mean square", xlim=(1e3, 1e5))
left.legend(loc="lower left", frameon=True)
study.draw_errors(recorded, "centred", right)
right.set(ylim=(0.4, 0.9), xlim=(1e3, 1e5))
legend = right.legend()

# %% [markdown]
# In $h$, the recorded variance has the exponent {eval}`f"{from_start.exponent():.2f}"`, and the part
# due to drift {eval}`f"{from_drift.exponent():.2f}"`, against 1 and 2. The second is a little short,
# and is the less certain: it rests on {eval}`len(from_drift.errors)` networks at each width, and in
# the narrowest the drift is not yet a small correction.
#
# In $P$ the variance has {eval}`f"{study.against_parameters(from_start).exponent():.2f}"`. That is
# a little above 1/2 because, with its first layer, $P$ grows more slowly than $h^2$.
#
# A variance of $1/h$ makes ensembles a bargain. The mean of $M$ networks has the variance of one
# that is $M$ times as wide, but that one needs about $M$ times more parameters than all of them
# together.
#
# ### The test error
#
# If the bias does not depend on the width, the talk concludes,
#
# $$
# \text{error} = \text{error}_{P = \infty} + c\, P^{-1/2} .
# $$ (eq-finite-error)
#
# (check-finite-excess)=
# Here $c$ is a constant. The talk's closing slide says that the error decreases as $P^{-1/2}$. That
# is short for the *excess* over the limit: the error itself levels off.

# %%
floor, _ = study.limit(recorded.parameters["centred_points"], recorded.seed)
error = study.total_error(recorded, "centred")
excess = ck.Curve(error.sizes, error.errors - floor)
assert falls_as(excess, 1) and error.exponent().high < 1 / 2

shift = recorded.curves["centred bias"].mean - floor
assert (abs(shift) < from_start.mean / 2).all()

# %% [markdown]
# In $h$ the excess has the exponent {eval}`f"{excess.exponent():.2f}"`, and the error itself only
# {eval}`f"{error.exponent():.2f}"`. The bias stays within
# {eval}`f"{abs(shift).max():.2f}"` of its limit, {eval}`f"{floor:.2f}"`.
#
# But nothing guarantees a constant bias. The drift does not average to zero, so it moves the mean
# network by $1/h$. That changes the bias by $1/h$, which is the same order as the variance, and can
# have either sign. We are about to meet a case where it matters.
#
# ## Double descent
#
# Classical statistics says that a model improves as it gains parameters, until it starts to fit the
# noise, and then gets worse. Yet we have just seen networks fit their noisy labels exactly, and
# improve as they grow.
#
# Both are true. To see them in one picture, we train ordinary networks, with no $f_0$ subtracted,
# on $p$ = {eval}`result.parameters["plain_points"]` points. The narrowest has one neuron in each
# layer. We use gradient descent with momentum, and no ridge. The error should fall, rise and fall
# again, which is called *double descent*.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Double descent in the recorded run; open markers are this page's shorter one. Left: the test error dips, rises to a peak near $P = p$, and falls again. The mean network has no peak. Right: the peak stands where the networks begin to fit their labels. Training stops once they do.", "name": "fig-finite-descent"}}
figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.8), width_ratios=(3, 2))
study.draw_errors(recorded, "plain", left)
inline = study.against_parameters(study.total_error(result, "plain"))
hollow = {"fmt": "o", "color": "C0", "markerfacecolor": "white"}
left.errorbar(inline.sizes, inline.mean, inline.stderr, **hollow)
left.legend(loc="upper right", frameon=True, framealpha=1)
both_runs(right, "plain training", color="C0")
right.axvline(recorded.parameters["plain_points"], color=ck.plot.COLOURS["theory"], linestyle=":")
label = right.set_ylabel("training error")

# %% [markdown]
# The first descent is faint here, and within its error bars. A few more neurons cut the bias
# sharply, but the variance takes nearly all of that back.
#
# With about as many parameters as points, a network can just fit the labels, and has little choice
# in how. It must bend far out of shape to pass through the noise, and each start bends differently.
#
# With more parameters there are many fits, and gradient descent finds one near its start. The
# variance falls again. {ref}`random-features` solves a model of this peak.
#
# (check-finite-double-descent)=
# The peak should stand clear of both ends, lie within a factor of two of $P = p$, and be made of
# variance. This page's run has too few networks to be sure of the rise, so it checks only the
# second descent.


# %%
def above(curve, i, j):
    """Whether point i is above point j by three standard errors."""
    return curve.mean[i] - curve.mean[j] > 3 * np.hypot(curve.stderr[i], curve.stderr[j])


p, curve = recorded.parameters["plain_points"], study.total_error(recorded, "plain")
peak, biases = curve.mean.argmax(), recorded.curves["plain bias"]
assert above(curve, peak, 0) and above(curve, peak, -1)
assert p / 2 < study.parameters(curve.sizes[peak]) < 2 * p
assert above(biases, 0, peak) and biases.mean[peak] < curve.mean[peak] / 3

misfit = recorded.curves["plain training"].mean
assert misfit[peak] < study.NOISE_STD**2 / 2 < misfit[0]  # the peak fits most of the noise

here = study.against_parameters(study.total_error(result, "plain"))
assert above(here, np.searchsorted(here.sizes, p), -1)

# %% [markdown]
# The recorded peak is at $P$ = {eval}`study.parameters(curve.sizes[peak])`. There one network has
# the error {eval}`f"{curve.mean[peak]:.2f}"`, but the mean network only
# {eval}`f"{biases.mean[peak]:.2f}"`. A large enough ensemble has no double descent.
#
# (check-finite-bias)=
# Now look at the bias in {numref}`fig-finite-descent`. It is not constant. Past the peak it lies
# well *below* the limiting kernel's error, and climbs back as the width grows.

# %%
limit_bias, noise_term = study.limit(p, recorded.seed)
for run in (result, recorded):
    biases = run.curves["plain bias"]
    middle = np.searchsorted(biases.sizes, 16)
    assert biases.mean[middle] + 3 * biases.stderr[middle] < limit_bias
assert above(biases, -1, middle)

best = curve.mean.argmin()
assert curve.mean[best] + 3 * curve.stderr[best] < limit_bias + noise_term

# %% [markdown]
# At width 16 the bias is {eval}`f"{biases.mean[middle]:.2f}"`, and at infinite width
# {eval}`f"{limit_bias:.2f}"`. Even single networks gain: at width {eval}`int(curve.sizes[best])`
# their error is {eval}`f"{curve.mean[best]:.2f}"`, against {eval}`f"{limit_bias + noise_term:.2f}"`
# in the limit, where the noise term remains: see {eq}`eq-wide-noise` in {ref}`wide-training`.
#
# So here infinite width is not the best width. Beyond our widest network the error must rise again,
# to meet its limit from below.
#
# The likely cause is that our target depends on only two coordinates. A kernel that drifts can find
# that out, given enough data, and a frozen one cannot. {ref}`moving-kernel` watches it happen.
#
# ## What we have learnt
#
# - The tangent kernel starts a distance $h^{-1/2}$ from its limit, and drifts by $1/h$. With two
#   hidden layers these are the talk's $P^{-1/4}$ and $P^{-1/2}$. The ReLU's gates add a drift of
#   $h^{-3/4}$.
# - The random initial kernel gives the trained function a variance $1/h \sim P^{-1/2}$. An ensemble
#   divides it by the number of its members.
# - The test error peaks near $P = p$ and then falls again. The peak is variance.
# - The bias also changes with the width, and can favour a finite network.
#
# Next, {ref}`order-and-chaos` returns to infinite width, and lets the depth grow.
#
# ## Exercises
#
# **1. No cancellation.** Make all output weights of a ReLU network with one hidden layer positive.
# Its initial kernel stays as it was. How does the smooth part of the drift fall now?


# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# The T of the neurons no longer cancel, and only the factor 1/√h in front is left.
def positive(modules):
    for module in modules:
        module[2].weight.data.abs_()
    return modules


parts = np.array([list(drift_parts(positive(new(shallow, h, 4)))) for h in widths])
uncancelled = ck.Curve(widths, parts.T[0])
print(f"exponent {uncancelled.exponent():.2f}")
assert falls_as(uncancelled, 1 / 2) and not falls_as(uncancelled, 1)

# %% [markdown]
# **2. Stop early.** Train networks of the peak's width for a short time only. What becomes of the
# peak?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Most of it goes. Noise is fitted along the kernel's smallest eigenvalues, which are learnt last.
many_x, many_y, _, _ = study.problem(p)
at_peak = new(study.network(), int(curve.sizes[peak]), 12)
brief = ck.train(at_peak, many_x, many_y, steps=100, learning_rate=0.15, momentum=0.9)
early = sum(study.bias_variance(brief.predict(x_test), target))
print(f"test error {early:.2f} after a short training, {curve.mean[peak]:.2f} after a long one")
assert early < curve.mean[peak] / 2

# %% [markdown]
# (check-finite-nonconvex)=
# **3. A cheaper ensemble?** Average the *parameters* of two trained networks, and not their
# outputs. Does the result still fit the training data?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# No. The cost is convex in the function, but not in the parameters: halfway between two of its
# minima there is a hill.
pair = ck.train(starts[:2], x, y, steps=400, learning_rate=0.3, momentum=0.9, device="cpu")
halfway = copy.deepcopy(pair.modules[0])
for ours, theirs in zip(halfway.parameters(), pair.modules[1].parameters(), strict=True):
    ours.data.lerp_(theirs.data, 0.5)

outputs = (pair.predict(x).mean(0) - y).square().mean()
weights = (halfway(x)[:, 0] - y).square().mean()
print(f"training error {outputs:.0e} for the mean output, {weights:.2f} for the mean parameters")
assert outputs < 1e-3 and pair.losses[:, -1].max() < 1e-3 and weights > 0.1
