# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (order-and-chaos)=
# # Order and chaos
#
# {ref}`finite-width` asked what is lost when a network is not infinitely wide. Now we make it
# infinitely wide again, and ask about its other dimension. What happens when it is very deep?
#
# The talk of {cite:t}`gabriel2020` gives two answers, and the initial scales of the weights and
# biases choose between them. In *order*, or *freeze*, the network comes to see all inputs as the
# same. In *chaos* it comes to see them all as unrelated.
#
# We derive both, find the line between them, and watch what each does to learning.

# %%
import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
import torch
from IPython.display import Markdown

import cntk_lib as ck

ck.plot.use_style()
study = ck.studies.order_and_chaos


def network(s_w, s_b, depth, activation=None):
    dense = ck.Dense(weight_std=s_w, bias_std=s_b)
    return ck.Network(*[dense, activation or ck.Erf()] * depth, dense)


def circle(angles):
    """Inputs whose two coordinates have mean square 1."""
    return 2**0.5 * np.stack([np.cos(angles), np.sin(angles)], axis=1)


# %% [markdown]
# ## Depth as time
#
# {ref}`deep-ntk` showed that every layer does the same thing to the kernels $\Sigma$ and $\Theta$.
# So a deep network is one map applied again and again, and we should look for its *fixed points*:
# the values that it leaves unchanged.
#
# Take two inputs of equal length. At some layer, let a neuron's values at the two have variance $q$
# and correlation $c$, so that $\Sigma(x, x') = qc$. For the activation erf, the next layer has
#
# $$
# \Sigma_\text{new} = \frac{2 s_w^2}{\pi} \arcsin \frac{2qc}{1 + 2q} + s_b^2 ,
# $$ (eq-chaos-layer)
#
# where $s_w$ and $s_b$ are the scales of the weights and of the biases.
#
# With $c = 1$ this is a map for the variance alone. Since erf is bounded, the variance soon settles
# at a fixed point $q_*$. No formula gives $q_*$, but we can turn the question round, and solve for
# the bias that gives a chosen variance.
#
# Once the variance has settled, only the correlation moves: $c \to R(c) = \Sigma_\text{new} / q_*$.

# %%
q, s_w, s_b = sp.symbols("q s_w s_b", positive=True)
c = sp.Symbol("c", real=True)

layer = 2 * s_w**2 / sp.pi * sp.asin(2 * q * c / (1 + 2 * q)) + s_b**2
(bias_squared,) = sp.solve(layer.subs(c, 1) - q, s_b**2)
R = layer.subs(s_b**2, bias_squared) / q
assert sp.simplify(R.subs(c, 1)) == 1

slope = R.diff(c)
chi = sp.simplify(slope.subs(c, 1))
sp.Eq(sp.Symbol("chi"), chi)

# %% [markdown]
# Equal inputs stay equal, so $c = 1$ is always a fixed point. Its stability is set by the slope
# there, which sympy has just found:
#
# $$
# \chi = R'(1) = \frac{4 s_w^2}{\pi \sqrt{1 + 4 q_*}} .
# $$ (eq-chaos-slope)
#
# Each layer multiplies a small gap $1 - c$ by $\chi$. That leaves three cases.
#
# - **Order**, $\chi < 1$. Gaps shrink, and all inputs merge.
# - **Chaos**, $\chi > 1$. Gaps grow, however small. Between 0 and 1 the map is convex, and a bias
#   makes $R(0) > 0$. So there is exactly one more fixed point $c_* < 1$, and it is stable.
# - **Critical**, $\chi = 1$. Gaps still shrink, but more slowly than any exponential.
#
# We follow one network of each kind through the chapter. They share a bias, and differ in $s_w$.
# We compute their kernels on a half circle of inputs, at ten depths.

# %%
bias, slopes = 0.3, study.PHASES
weights = {phase: study.weight_std(slopes[phase], bias) for phase in slopes}

angles, depths = np.linspace(0, np.pi, 41), [2**k for k in range(10)]
x, across = circle(angles), 20  # x[across] is at right angles to x[0]
nets = {(phase, L): network(weights[phase], bias, L) for phase in slopes for L in depths}
Sigma = {key: net.nngp(x)[0].numpy() for key, net in nets.items()}
Theta = {key: net.ntk(x)[0].numpy() for key, net in nets.items()}

# %% [markdown]
# To find the fixed points themselves, we iterate sympy's formulas until nothing changes.

# %%
next_Sigma, slope_at = (sp.lambdify((q, c, s_w, s_b), f) for f in (layer, slope))


def fixed_points(s_w, s_b):
    variance, correlation = 1.0, 0.0
    for _ in range(1000):
        covariance = next_Sigma(variance, correlation, s_w, s_b)
        variance = next_Sigma(variance, 1.0, s_w, s_b)
        correlation = covariance / variance
    return variance, correlation


fixed = {phase: fixed_points(weights[phase], bias) for phase in slopes}
fixed["critical"] = fixed["critical"][0], 1.0  # too slow to reach by iterating
for phase, (q_star, _) in fixed.items():
    assert np.isclose(slope_at(q_star, 1.0, weights[phase], bias), slopes[phase])

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
rows = [r"| Network | $s_w$ | $s_b$ | $\chi$ | $q_*$ | $c_*$ |", "|---" * 6 + "|"]
for phase, (q_star, c_star) in fixed.items():
    numbers = (weights[phase], bias, slopes[phase], q_star, c_star)
    rows.append(f"| {phase} | " + " | ".join(f"{number:.2f}" for number in numbers) + " |")
Markdown("\n".join(rows))

# %% [markdown]
# ## The limit of $\Sigma$
#
# In order, every pair of inputs ends at $c = 1$. In chaos, every pair of distinct inputs ends at
# $c_*$. These are the talk's two limits, which it credits to Daniely, Schoenholz, Hayou and their
# colleagues. With the constants filled in, they read
#
# $$
# \begin{aligned}
# \text{order:} \quad & \Sigma \to q_* , \\
# \text{chaos:} \quad & \Sigma \to q_* c_* + q_* (1 - c_*)\, \delta_{x = x'} .
# \end{aligned}
# $$ (eq-chaos-sigma)
#
# Here $\delta_{x = x'}$ is 1 for equal inputs and 0 otherwise. So a deep ordered network starts as
# a random constant, and a chaotic one as a constant plus white noise.
#
# (check-chaos-sigma)=
# We check both limits at our greatest depth. We also send two inputs through real networks, and
# measure the correlation over the neurons of a layer.

# %%
deepest, delta = depths[-1], angles == 0
for phase in ("order", "chaos"):
    q_star, c_star = fixed[phase]
    assert np.allclose(Sigma[phase, deepest], q_star * (c_star + (1 - c_star) * delta))
assert np.isclose(fixed["order"][1], 1) and fixed["chaos"][1] < 0.5

width, shallow, pair = 256, depths[:6], torch.from_numpy(x[[0, across]])


@torch.no_grad()
def correlations(phase, seed):
    module = nets[phase, shallow[-1]].module((2,), width, seed, outputs=width)
    return [torch.cosine_similarity(*module[: 2 * L + 1](pair), dim=0) for L in shallow]


real, wide = {}, {}
for phase in slopes:
    real[phase] = ck.Curve(shallow, [correlations(phase, seed) for seed in range(12)])
    wide[phase] = np.array([Sigma[phase, L][across] / Sigma[phase, L][0] for L in depths])
    allowed = 4 * real[phase].stderr + 4 / width  # noise, and a shift of order 1/width
    assert (abs(real[phase].mean - wide[phase][:6]) < allowed).all()

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Left: how much one layer raises the correlation. Dots mark the stable fixed points; in chaos the curve dips below zero, so nearby inputs are pushed apart. Right: the correlation between two inputs at right angles. Lines are infinitely wide networks, and points are real ones of width 256, with standard errors.", "name": "fig-chaos-map"}}
figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.2))
line = np.linspace(0, 1, 200)
for phase, (q_star, c_star) in fixed.items():
    colour = study.COLOURS[phase]
    change = next_Sigma(q_star, line, weights[phase], bias) / q_star - line
    left.plot(line, change, color=colour, label=phase)
    left.plot(c_star, 0, "o", color=colour, markersize=9 if phase == "order" else 5)
    right.plot(depths, wide[phase], color=colour)
    right.errorbar(shallow, real[phase].mean, real[phase].stderr, fmt="o", color=colour)
left.axhline(0, color=ck.plot.COLOURS["theory"], linewidth=0.8, zorder=1)
left.set(xlabel="correlation $c$", ylabel="$R(c) - c$")
right.set(xscale="log", xlabel="depth $L$", ylabel="correlation $c$", ylim=(0, 1.05))
legend = left.legend()

# %% [markdown]
# (check-chaos-no-bias)=
# Both limits need a bias. Without one, an erf network is an odd function, so opposite inputs keep
# the correlation $-1$ at any depth and for any $s_w$.

# %%
for scale in (0.7, 2.0):
    gram = network(scale, 0, depth=64).nngp(x[[0, -1]])
    assert np.isclose(gram[0, 1] / gram[0, 0], -1)

# %% [markdown]
# ## The phase diagram
#
# The *critical line* is where $\chi = 1$. Equation {eq}`eq-chaos-slope` gives its $s_w$ for each
# variance $q_*$, and the fixed point then gives its $s_b$.

# %%
(critical_w2,) = sp.solve(chi - 1, s_w**2)
critical_b2 = sp.expand(bias_squared.subs(s_w**2, critical_w2))
critical = sp.lambdify(q, [sp.sqrt(critical_w2), sp.sqrt(critical_b2)])
sp.Eq(sp.Matrix([s_w**2, s_b**2]), sp.Matrix([critical_w2, critical_b2]), evaluate=False)

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The phase diagram of erf networks. The colour is the correlation $c_*$ at which distinct inputs end. It is 1 throughout the ordered phase, and falls continuously beyond the critical line. The dots are our three networks.", "name": "fig-chaos-phases"}}
plane = np.meshgrid(np.linspace(0.6, 2.4, 120), np.linspace(0.01, 1, 80))


def draw_plane(ax, values, label):
    image = ax.pcolormesh(*plane, values, cmap="cividis", vmin=0, vmax=1)
    ax.figure.colorbar(image, label=label)
    ax.plot(*critical(np.geomspace(0.01, 4, 100)), "--", color="black")
    for phase, scale in weights.items():
        ax.plot(scale, bias, "o", color=study.COLOURS[phase], markeredgecolor="white", markersize=8)
    ax.set(xlabel="weight scale $s_w$", ylabel="bias scale $s_b$", ylim=(0.01, 1))
    ax.grid(False)


figure, ax = plt.subplots(figsize=(5.6, 3.6))
draw_plane(ax, fixed_points(*plane)[1], "$c_*$")
ax.text(0.8, 0.75, "order", size=12)
ax.text(1.85, 0.1, "chaos", size=12, color="white")
ax.text(1.25, 0.6, "critical line", rotation=66)
plt.show()

# %% [markdown]
# (check-chaos-critical-line)=
# The library knows nothing of this algebra. We give it two very close inputs, and measure how much
# one more layer widens their gap: on the line, and 3% to either side of it.


# %%
def widening(s_w, s_b, depth=40):
    grams = [network(s_w, s_b, L).nngp(circle([0, 1e-3])) for L in (depth, depth + 1)]
    before, after = (1 - gram[0, 1] / gram[0, 0] for gram in grams)
    return (after / before).item()


for variance in (0.3, 1.0, 3.0):
    scale, offset = critical(variance)
    assert abs(widening(scale, offset) - 1) < 1e-4
    assert widening(0.97 * scale, offset) < 0.99 and widening(1.03 * scale, offset) > 1.01

# %% [markdown]
# Large weights bring chaos, and large biases bring order. The reason is simple: a bias is the same
# for every input, so it pulls all of them together.
#
# (check-chaos-bias)=
# The talk fixes $s_w = 1$, and blames order on biases that count for too much. Indeed, at that
# $s_w$ the bias alone takes the network across the line.

# %%
turning = critical(float(sp.solve(critical_w2 - 1, q)[0]))[1]
assert widening(1, turning / 2) > 1 > widening(1, 2 * turning)

# %% [markdown]
# It does so at $s_b$ = {eval}`f"{turning:.3f}"`, which leaves little room for chaos. That is why we
# vary $s_w$ too.
#
# ## The limit of $\Theta$
#
# In the recursion of {ref}`deep-ntk`, each layer multiplies the old $\Theta$ by
# $s_w^2\, \mathbb E\, \dot\sigma(u)\, \dot\sigma(v)$, where $u$ and $v$ are a neuron's values at the
# two inputs. By Gaussian integration by parts, this is the derivative of $\Sigma_\text{new}$ with
# respect to $\Sigma = q_* c$, which is the slope of the correlation map. So
#
# $$
# \Theta_\text{new} = \Sigma_\text{new} + R'(c)\, \Theta .
# $$ (eq-chaos-theta)
#
# The number that decides whether signals merge also decides whether gradients fade. Near a fixed
# point, where $\Sigma = \Sigma_*$ and $R'$ is constant, $\Theta$ is a geometric series.

# %%
L, Sigma_star, gain = sp.symbols("L Sigma_* R'", positive=True)
T = sp.Function("Theta")
series = sp.rsolve(T(L + 1) - Sigma_star - gain * T(L), T(L), {T(0): Sigma_star})
sp.Eq(T(L), sp.simplify(series))

# %% [markdown]
# In order, all pairs have $R' = \chi < 1$, and the series converges to one constant.
#
# In chaos, equal inputs have $R' = \chi > 1$, and their series explodes. Distinct inputs sit at the
# stable point $c_*$, where $R' < 1$, and theirs converges. The diagonal swamps the rest:
#
# $$
# \begin{aligned}
# \text{order:} \quad & \Theta \to q_* / (1 - \chi) , \\
# \text{chaos:} \quad & \Theta \sim C\, \chi^L\, \delta_{x = x'} .
# \end{aligned}
# $$ (eq-chaos-ntk)
#
# (check-chaos-theta)=
# Here $C$ is a constant. These are the limits of {cite:t}`jacot2019` that the talk reports. We check
# the limit in order, the rate of the explosion, and the finite value that it hides.

# %%
for phase in ("order", "chaos"):
    q_star, c_star = fixed[phase]
    limit = q_star * c_star / (1 - slope_at(q_star, c_star, weights[phase], bias))
    assert np.allclose(Theta[phase, deepest][1:], limit)

assert np.isclose(Theta["order", deepest][0], Theta["order", deepest][1])
growth = (Theta["chaos", 512][0] / Theta["chaos", 256][0]) ** (1 / 256)
assert np.isclose(growth, slopes["chaos"])

# %% [markdown]
# ### On the line
#
# The slides leave out the critical case. There the diagonal gains $q_*$ in each layer, and grows as
# $q_* L$. What about the rest?
#
# The gap $\varepsilon = 1 - c$ now shrinks only through the next term of the map,
# $R = c + a\, \varepsilon^\gamma$, with a constant $a > 0$. For a smooth activation that is the
# Taylor term, $\gamma = 2$. The slope in {eq}`eq-chaos-theta` is then
# $R' = 1 - a \gamma\, \varepsilon^{\gamma - 1}$. The change is slow, so we treat $L$ as continuous:
#
# $$
# \frac{d\varepsilon}{dL} = -a\, \varepsilon^\gamma,
# \qquad
# \frac{d\Theta}{dL} = q_* - a \gamma\, \varepsilon^{\gamma - 1}\, \Theta .
# $$ (eq-chaos-slow)
#
# The first equation is solved by a power of $L$. The second is then solved by
# $\Theta = \rho\, q_* L$, where $\rho$ is the ratio of $\Theta(x, x')$ to $\Theta(x, x)$.

# %%
a, excess, rho = sp.symbols("a excess rho", positive=True)  # excess = γ − 1
gap = (a * excess * L) ** (-1 / excess)
assert sp.simplify(gap.diff(L) + a * gap ** (1 + excess)) == 0

(ratio,) = sp.solve(rho * q - (q - a * (1 + excess) * gap**excess * rho * q * L), rho)
gamma = sp.Symbol("gamma")
ratio = sp.simplify(ratio.subs(excess, gamma - 1))
sp.Eq(rho, ratio)

# %% [markdown]
# (check-chaos-third)=
# So for erf, $\rho \to 1/3$: the kernel is one part constant and two parts $\delta$. Nothing about
# the activation is left but its smoothness. The terms that we dropped are of order $(\ln L) / L$.

# %%
slack, profile = np.log(deepest) / deepest, Theta["critical", deepest]
assert abs(profile[across] / profile[0] - ratio.subs(gamma, 2)) < slack
assert abs(profile[0] / (fixed["critical"][0] * deepest) - 1) < slack

# %% [markdown]
# The ratio $\rho$ thus tends to 1, to $1/3$ or to 0, and tells the three cases apart. Drag the
# slider to watch them separate.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Left: the ratio $\\rho$ over the phase diagram, which sharpens into a step at the critical line as the depth grows. Right: the whole tangent kernel of our three networks. At great depth it flattens to 1, to the dotted line at 1/3, or to 0.", "name": "fig-chaos-slider"}}
# Sympy's recursion over the whole plane, for two inputs at right angles.
variance, covariance = plane[0] ** 2 + plane[1] ** 2, plane[1] ** 2
on, off, maps = variance, covariance, {}
for depth in range(1, deepest + 1):
    both = np.stack([np.ones_like(variance), covariance / variance])
    gains, news = slope_at(variance, both, *plane), next_Sigma(variance, both, *plane)
    (variance, covariance), (on, off) = news, news + gains * np.stack([on, off])
    if depth in depths:
        maps[depth] = off / on
for spot in [(10, 20), (30, 45), (70, 100)]:
    gram = network(plane[0][spot], plane[1][spot], 16).ntk(pair)
    assert np.isclose(maps[16][spot], gram[0, 1] / gram[0, 0])


def frame(depth):
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.2), width_ratios=[1.1, 1])
    draw_plane(left, maps[depth], None)
    left.set_title(rf"$\rho$ at right angles, $L = {depth}$")
    for phase in slopes:
        values = Theta[phase, depth] / Theta[phase, depth][0]
        right.plot(np.degrees(angles), values, color=study.COLOURS[phase], label=phase)
    right.axhline(1 / 3, color=ck.plot.COLOURS["theory"], linestyle=":", linewidth=1)
    right.set(xlabel="angle between the inputs, in degrees", xticks=[0, 45, 90, 135, 180])
    right.set(ylabel=r"$\rho$", ylim=(-0.9, 1.05))
    right.legend(loc="lower left")
    return figure


ck.plot.slider(frame, depths, "depth {}", start=16)

# %% [markdown]
# A shallow network hardly knows its phase. It takes about $1 / \lvert\ln\chi\rvert$ layers to find
# out, so the band of undecided networks closes in on the critical line as the depth grows.
#
# ## Where the ReLU sits
#
# The ReLU is unbounded, and its variance follows $q \to \frac12 s_w^2\, q + s_b^2$. For
# $s_w^2 < 2$, with a bias, this settles. The slope is then $\chi = s_w^2 / 2 < 1$, which is order.
# The talk's $s_w = 1$ is such a case.
#
# For $s_w^2 > 2$ the variance explodes, and the bias soon counts for nothing. But without a bias,
# $s_w$ only rescales a ReLU network, and drops out of the correlation map. With $c = \cos\theta$,
#
# $$
# R = \cos\theta + \frac{\sin\theta - \theta \cos\theta}{\pi} .
# $$ (eq-chaos-relu)

# %%
theta = sp.Symbol("theta", positive=True)
((sp.sin(theta) - theta * sp.cos(theta)) / sp.pi).series(theta, 0, 5)

# %% [markdown]
# So $R - c$ starts as $\theta^3$. Since $\varepsilon \approx \theta^2 / 2$, this is a critical map
# with $\gamma = 3/2$: the kink shows in the exponent. Our formula gives $\rho \to 1/4$.
#
# (check-chaos-relu)=
# So **a ReLU network is never chaotic**. Large weights make its kernel large, but not a pure
# $\delta$. Exercise 3 takes up the one case that remains, $s_w^2 = 2$ with a bias.

# %%
quarter = ratio.subs(gamma, sp.Rational(3, 2))
cases = {(1, 0.3): 1, (1, 0): quarter, (2, 0): quarter, (3, 0.3): quarter}  # by s_w² and s_b
for (square, offset), expected in cases.items():
    gram = network(square**0.5, offset, deepest, ck.Relu()).ntk(pair)
    assert abs(gram[0, 1] / gram[0, 0] - expected) < slack

# %% [markdown]
# The usual choice, $s_w^2 = 2$ with no bias, is critical and also keeps the variance steady. It
# joins our three erf networks from here on.
#
# ## What the phase does to training
#
# {ref}`wide-training` showed that each eigenvector of the Gram matrix is learnt at a rate set by its
# eigenvalue $\lambda$. Gradient descent diverges if its step is too long for the largest one. We
# take half of that limit, so that each step multiplies a mode's error by
# $1 - \lambda / \lambda_\text{max}$.
#
# The slowest mode then needs about $\lambda_\text{max} / \lambda_\text{min}$ steps. This is the
# *condition number*.
#
# At great depth, the Gram matrix of $p$ points is proportional to one with 1 on the diagonal and
# $\rho$ elsewhere. The constant vector has the eigenvalue $1 - \rho + p\rho$, and all the others
# have $1 - \rho$. So
#
# $$
# \frac{\lambda_\text{max}}{\lambda_\text{min}} \approx 1 + \frac{p\, \rho}{1 - \rho} .
# $$ (eq-chaos-condition)
#
# This tends to 1 in chaos, to $1 + p/2$ for the critical erf, and to $1 + p/3$ for the ReLU.
#
# In order it diverges. The gap $1 - c$ falls as $\chi^L$, and each of the $L$ layers adds a term of
# that size to $1 - \rho$. So the condition number grows as $\chi^{-L} / L$.
#
# The study tries this on real data: telling even MNIST digits from odd ones, with labels $\pm 1$.
# Each image is centred and scaled to the same length. We train $f - f_0$, which removes the noise of
# the initial function.

# %%
result = ck.studies.run("order-and-chaos")
p, tested = result.parameters["size"], result.parameters["depths"]
four = {**slopes, "ReLU": None}
condition, steps, error, patient = (
    {name: study.curve(result, four[name], quantity) for name in four}
    for quantity in ("condition", "steps", "test error", "patient test error")
)

# %% [markdown]
# That was {eval}`result.parameters["repeats"]` draws of $p$ = {eval}`p` training digits. We call the
# labels fitted once the training error has fallen a hundredfold.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Depth makes an ordered network exponentially hard to train, makes a critical one a little easier, and lets a chaotic one fit in a single step. Dashed lines are the limits for the two critical networks. Standard errors are smaller than the markers.", "name": "fig-chaos-training"}}
figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.3), sharey=True)
study.panel(result, "condition", left)
study.panel(result, "steps", right)
for name, limit in (("critical", 1 + p / 2), ("ReLU", 1 + p / 3)):
    left.axhline(limit, color=study.COLOURS[name], linestyle="--", linewidth=1)
left.set_ylabel("condition number")
right.set_ylabel("steps to fit the labels")
legend = left.legend()

# %% [markdown]
# (check-chaos-training)=
# We check the growth in order between the last two depths, the limit in chaos, and the number of
# steps. The critical networks approach their limits slowly, so we take them much deeper, on a few
# digits.


# %%
def at(curve, index):
    """One depth of a curve, so that two depths can be compared draw by draw."""
    return ck.Curve([1], curve.errors[:, [index]])


rise = at(condition["order"], -1).ratio(at(condition["order"], -2))
predicted = slopes["order"] ** (tested[-2] - tested[-1]) * tested[-2] / tested[-1]
# Shifting the L of 1/L by a few layers would change this by a few per cent.
assert abs(rise.value / predicted - 1) < 0.05
assert condition["chaos"].mean[-1] < 1.001

assert steps["order"].mean[-1] > 1e6 * steps["order"].mean[0]
assert all(steps[name].mean[-1] < steps[name].mean[0] for name in ("critical", "ReLU"))
assert steps["chaos"].mean[-1] == 1

images, labels = ck.data.translated_mnist(600, max_shift=0)
digits, labels = study.standardised(images), labels.double()
for name, limit in (("critical", 1 + 16 / 2), ("ReLU", 1 + 16 / 3)):
    gram = study.network(four[name], bias, depth=1000).ntk(digits[:16])
    assert abs(torch.linalg.cond(gram) / limit - 1) < 0.05

# %% [markdown]
# From depth {eval}`tested[-2]` to {eval}`tested[-1]`, the ordered network's condition number rises
# by a factor {eval}`f"{rise:.2f}"` (a 95% interval), against the predicted
# {eval}`f"{predicted:.2f}"`. The small excess is real. The first layers are not yet at the fixed
# point, so the $L$ in $1/L$ is off by a layer or two.
#
# At the last depth that network needs {eval}`f"{steps['order'].mean[-1] / 1e9:.0f}"` billion steps,
# where the critical one needs {eval}`f"{steps['critical'].mean[-1]:.0f}"`.
#
# So the talk is right that order is hard to train and chaos easy. The ease has a condition: the
# learning rate must shrink as $\chi^{-L}$, to match the exploding kernel.
#
# ## What the phase does to the test error
#
# A kernel that is a $\delta$ fits each training point without touching any other input. On a new
# digit the network still answers 0, which is a squared error of 1. It has learnt its lesson by
# heart.
#
# A constant kernel is no better, since it learns only the mean label. But the ordered kernel is not
# quite constant. Its varying part shrinks with depth and keeps its shape, so the information is
# still there for whoever can wait. So we try two *budgets* of steps, one small and one enormous.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The squared error on new digits, with standard errors; answering 0 scores 1. Left: on the small budget, every network gets worse at great depth, the two critical ones only gradually. Right: on the enormous budget the ordered network recovers completely. The others had already converged.", "name": "fig-chaos-test"}}
figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.3), sharey=True)
study.panel(result, "test error", left)
study.panel(result, "patient test error", right)
right.set_ylabel(None)
legend = right.legend()

# %% [markdown]
# (check-chaos-test-error)=
# At the greatest depth, chaos should have an error near 1 on any budget. So should order on the
# small budget, but on the large one it should be as good as a shallow network.

# %%
assert abs(error["chaos"].mean[-1] - 1) < 0.01 and abs(patient["chaos"].mean[-1] - 1) < 0.01
assert error["order"].mean[-1] > 0.95
assert at(patient["order"], -1).ratio(at(patient["order"], 0)).high < 1.15
for name in ("critical", "ReLU"):
    assert at(error[name], -1).ratio(at(error[name], 0)).low > 1
    assert error[name].mean[-1] < 0.9

# %% [markdown]
# The two phases fail for different reasons. Order is a failure to *train*, and chaos a failure to
# *generalise*. {cite:t}`xiao2020` study this distinction for many architectures.
#
# Nor is the critical line a cure. Its kernel also ends as a constant plus a $\delta$, only more
# slowly. So where is the best place to be?
#
# The talk does not say, so we measure it. A recorded run, with more digits, crosses the line in
# small steps.

# %%
recorded = ck.studies.recorded("order-and-chaos")
crossing, levels = recorded.parameters["slopes"], recorded.parameters["depths"]


def sweep(quantity, depth):
    """The recorded errors at one depth, with a column for each slope."""
    columns = [study.curve(recorded, each, quantity).errors for each in crossing]
    errors = np.stack(columns, 1)[:, :, levels.index(depth)]
    return ck.Curve(range(1, len(crossing) + 1), errors)


# %% tags=["hide-input"] mystnb={"figure": {"caption": "The recorded run: test error across the critical line (dashed), with standard errors. At depth 4 the phase matters little. With depth, the good networks are squeezed into a valley just on the ordered side. More steps remove the valley's left wall, and leave its right wall where it is.", "name": "fig-chaos-recorded"}}
figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.3), sharey=True)
for ax, (quantity, budget) in zip(axes, study.BUDGETS.items(), strict=True):
    for depth, shade, marker in ((4, "0.7", "o"), (16, "0.45", "s"), (64, "0.1", "D")):
        curve, label = sweep(quantity, depth), f"depth {depth}"
        ax.errorbar(crossing, curve.mean, curve.stderr, color=shade, marker=marker, label=label)
    ax.axvline(1, color=ck.plot.COLOURS["theory"], linestyle="--", linewidth=1)
    ax.set(xlabel=r"slope $\chi$", title=f"after $10^{{{np.log10(budget):.0f}}}$ steps")
axes[0].set_ylabel("test error")
legend = axes[1].legend(loc="upper left")

# %% [markdown]
# (check-chaos-valley)=
# At depth 64 and on the small budget, the best network is ordered, and clearly better than the
# critical one.

# %%
valley = sweep("test error", 64)
best = int(valley.mean.argmin())
assert crossing[0] < crossing[best] < 1
assert at(valley, best).ratio(at(valley, crossing.index(1))).high < 1

# %% [markdown]
# With $p$ = {eval}`recorded.parameters["size"]`, it has $\chi$ = {eval}`crossing[best]` and the
# error {eval}`f"{valley.mean[best]:.2f}"`, against
# {eval}`f"{valley.mean[crossing.index(1)]:.2f}"` on the line. The best network of depth 4 scores
# {eval}`f"{sweep('test error', 4).mean.min():.2f}"`. For this task, the extra depth has bought
# nothing.
#
# ## Real networks
#
# We took the width to infinity before the depth. Does a network of modest width behave like this?
#
# We train the three erf networks at depth 12 and width 256, on 32 digits. Each gets the learning
# rate that its infinitely wide kernel prescribes. The option `alpha=1` trains $f - f_0$.


# %%
def trained(phase, alpha=1.0):
    """The training errors of two real networks, and their mean test error."""
    net, train = network(weights[phase], bias, depth=12), digits[:32]
    largest = torch.linalg.eigvalsh(net.ntk(train))[-1].item()
    modules = [net.module(train.shape[1:], 256, k, dtype=torch.float32) for k in (0, 1)]
    rule = {"steps": 60, "learning_rate": 32 / largest, "alpha": alpha, "check_every": 5}
    run = ck.train(modules, train.float(), labels[:32], **rule)
    test_error = (run.predict(digits[32:]) - labels[32:]).square().mean().item()
    return 2 * run.losses.cpu().numpy(), test_error


runs = {phase: trained(phase) for phase in slopes}
lazy, _ = trained("order", alpha=30.0)

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Two real networks in each phase (solid), and the infinitely wide prediction (dashed). The ranking is as predicted. The real ordered networks pull ahead of the prediction, unless they are made lazy (dotted).", "name": "fig-chaos-real"}}
figure, ax = plt.subplots(figsize=(6.0, 3.4))
counts, frozen = np.arange(0, 61, 5), {}
for phase, (losses, _) in runs.items():
    values, vectors = torch.linalg.eigh(network(weights[phase], bias, 12).ntk(digits[:32]))
    power, kept = ((vectors.T @ labels[:32]) ** 2).numpy(), (1 - values / values[-1]).numpy()
    frozen[phase] = kept ** (2 * counts[:, None]) @ power / 32
    ax.plot(counts, losses.T, color=study.COLOURS[phase])[0].set_label(phase)
    ax.plot(counts, frozen[phase], "--", color=study.COLOURS[phase], linewidth=1)
ax.plot(counts, lazy.T, ":", color=study.COLOURS["order"])
ax.set(yscale="log", ylim=(1e-3, 1.3), xlabel="steps", ylabel="training error")
legend = ax.legend(loc="lower center", bbox_to_anchor=(0.3, 0))

# %% [markdown]
# (check-chaos-real)=
# The chaotic networks fit fastest, and learn almost nothing about new digits. The ordered ones are
# slowest, but less slow than predicted, because their kernel moves as they train. A large `alpha`
# holds it still, as in {ref}`lazy-networks`, and brings them much closer to the prediction.

# %%
early = {phase: losses[:, 2].mean() for phase, (losses, _) in runs.items()}  # after 10 steps
assert early["chaos"] < early["critical"] / 10 and early["critical"] < early["order"] / 2
assert runs["chaos"][1] > 0.9 > runs["critical"][1]

misses = [abs(each[:, -1].mean() - frozen["order"][-1]) for each in (lazy, runs["order"][0])]
assert misses[0] < misses[1] / 2

# %% [markdown]
# ## What we have learnt
#
# - One number sets the fate of a deep network: the slope $\chi$ of its correlation map at 1.
# - In order, $\Sigma$ and $\Theta$ become constants. The network could generalise, but training it
#   takes exponentially many steps.
# - In chaos, $\Theta$ becomes a $\delta$. The network fits its training set at once, and answers
#   almost 0 everywhere else.
# - On the critical line, training stays easy and the test error worsens only slowly. On our digits,
#   a slightly ordered network does better still.
# - A ReLU network is ordered or critical, and never chaotic.
#
# So far every layer has been trained. {ref}`random-features` trains only the last one, and finds
# that a finite width then acts as a ridge.
#
# ## Exercises
#
# **1. A chaotic ReLU.** The ReLU's output has a positive mean, which acts like a bias. Subtract that
# mean, and rescale so that $q_* = 1$ with $s_w = 1$ and no bias. What is $\chi$ now?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# For a standard normal input, the ReLU has mean 1/√2π, and mean square 1/2.
# Its slope has mean square 1/2 too. So χ = (1/2) / variance = π/(π − 1) > 1.
mean = (2 * np.pi) ** -0.5
centred = ck.Activation(lambda u: (u.relu() - mean) / (0.5 - mean**2) ** 0.5)
gram = network(1, 0, 12, centred).ntk(circle([0, 1.0]))
print(f"χ = {np.pi / (np.pi - 1):.3f}, and ρ = {gram[0, 1] / gram[0, 0]:.4f} at depth 12")
assert np.isclose(gram[0, 0], float(series.subs({Sigma_star: 1, gain: sp.pi / (sp.pi - 1), L: 12})))
assert gram[0, 1] / gram[0, 0] < 0.05

# %% [markdown]
# **2. A whisper in the chaos.** A deep chaotic network answers almost exactly 0 on new digits. Is
# the *sign* of its answer any use? Subtract the mean label first.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Yes. The Gram matrix is nearly a multiple of the identity, so the answer is a tiny
# multiple of Σ Θ(x, xᵢ) yᵢ: a vote in which similar digits count for slightly more.
model = ck.KernelRidge(nets["chaos", 32].ntk).fit(digits[:200], labels[:200] - labels[:200].mean())
answers = model.predict(digits[200:])
accuracy = (answers.sign() == labels[200:]).double().mean()
print(f"largest answer {answers.abs().max():.0e}, right sign {accuracy:.0%}")
assert answers.abs().max() < 1e-3 and accuracy > 0.5 + 4 * (0.25 / len(answers)) ** 0.5

# %% [markdown]
# **3. The last ReLU case.** With $s_w^2 = 2$ *and* a bias, the variance grows as $s_b^2 L$. Adapt
# {eq}`eq-chaos-slow` to find the limit of $\rho$.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# The growing variance dilutes the gap: dε/dL = −ε/L − a ε^(3/2), so a√ε = 1/L.
# Then dΘ/dL = s_b² L − (3/2) Θ/L gives Θ = (2/7) s_b² L², and the diagonal is s_b² L²/2.
gram = network(2**0.5, 1, 1000, ck.Relu()).ntk(pair)
print(f"ρ = {gram[0, 1] / gram[0, 0]:.3f} at depth 1000, and 4/7 = {4 / 7:.3f}")
assert abs(gram[0, 1] / gram[0, 0] - 4 / 7) < 1000**-0.5  # the start is forgotten as 1/√L
