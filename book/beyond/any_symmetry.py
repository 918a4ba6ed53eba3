# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (any-symmetry)=
# # Any symmetry
#
# Part II ended with {ref}`a way to choose a kernel from the data <kare>`. Part III asks what we
# gain by building prior knowledge into the kernel instead. The first such prior is symmetry.
#
# In {ref}`teacher-student`, knowing about $d$ shifts was worth $d$ times more data, and left the
# exponent alone. Is that special to shifts? Would a larger symmetry lift the curse of
# dimensionality?

# %%
import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
import torch
from IPython.display import Markdown

import cntk_lib as ck

ck.plot.use_style()

laplace = ck.Laplace()

# %% [markdown]
# ## Groups
#
# A *group* $G$ is a set of maps such that undoing one, or doing two in a row, gives another of
# them. Its *order* $|G|$ is their number. The *orbit* of a point $x$ is the set of its copies $gx$.
#
# The library's groups permute the coordinates of a point, or flip their signs. The product `a * b`
# is the smallest group that contains both factors. Here are some, on images of $3 \times 3$ pixels.

# %%
groups = [
    ck.Reflections(dims=2),
    ck.QuarterTurns(),
    ck.QuarterTurns() * ck.Reflections(dims=2),
    ck.Shifts(dims=2) * ck.QuarterTurns(),
    ck.Permutations([[1, 2, 0], [1, 0, 2]]),  # of the three columns
    ck.SignFlips(together=True),  # x → −x
]
[group.order((3, 3)) for group in groups]

# %% [markdown]
# The third has order 8 and not 16, since both of its factors contain the half turn.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The orbit of one image under turns and reflections. A target with this symmetry gives all eight the same label, so one example is as good as eight.", "name": "fig-any-orbit"}}
letter = np.zeros((7, 7))
letter[1:6, 2] = letter[1, 2:5] = letter[3, 2:4] = 1
figure, axes = plt.subplots(1, 8, figsize=(7.2, 1.0))
for ax, image in zip(axes, groups[2].orbit(letter[None])[0], strict=True):
    ax.imshow(image, cmap="gray_r")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="0.7")
plt.show()

# %% [markdown]
# ## Averaging is augmentation
#
# Take a kernel that the group does not change, $k(gx, gx') = k(x, x')$. Its *average* is
#
# $$
# k_G(x, x') = \frac1{|G|} \sum_{g \in G} k(x, g x') .
# $$ (eq-any-average)
#
# There is another way to use a symmetry. Keep the plain kernel, and *augment* the data: train on
# all $|G|\,p$ copies $g x_i$, each with the label of $x_i$.
#
# The group only shuffles that training set. The solution is unique, so all copies of $x_i$ get
# the same coefficient, which we call $\alpha_i / |G|$. The predictor is then
#
# $$
# f(x) = \sum_i \sum_g \frac{\alpha_i}{|G|}\, k(x, g x_i) = \sum_i \alpha_i\, k_G(x, x_i) .
# $$ (eq-any-augmented)
#
# (check-any-augmentation)=
# So the two ways give one predictor, as {cite:t}`mei2021` point out. It holds with a ridge too.
# We saw it for shifts in {ref}`learning-curves`, and it should hold for every group.

# %%
x, x_test = (ck.data.uniform_cube(20, (3, 3), seed) for seed in (0, 1))
y = x.sum((1, 2)).sin()


def difference(group, ridge):
    copies = group.orbit(x).flatten(0, 1)
    labels = y.repeat_interleave(group.order((3, 3)))
    augmented = ck.KernelRidge(laplace, ridge).fit(copies, labels)
    averaged = ck.KernelRidge(laplace.averaged(group), ridge).fit(x, y)
    return (averaged.predict(x_test) - augmented.predict(x_test)).abs().max()


assert all(difference(group, ridge) < 1e-9 for group in groups for ridge in (0, 0.01))

# %% [markdown]
# The average is much the cheaper way. Its Gram matrix has $p$ rows and not $|G|\,p$, so
# factorising it takes $|G|^3$ times less work.
#
# ## A group multiplies the data
#
# Now one approximation. Suppose that the copies are worth as much as fresh points. If the plain
# student has the error $E(p) \propto p^{-\beta}$, the averaged one has
#
# $$
# E_G(p) \approx E(|G|\,p) = |G|^{-\beta}\, E(p) .
# $$ (eq-any-gain)
#
# Only the order of the group appears. {cite:t}`bietti2021` prove a gain of this kind, as a bound
# that holds for large training sets.
#
# We test it on the cube in three dimensions, where $\beta = 1/3$, with eight groups of orders 2
# to 48. Two of them are the turns that map a tetrahedron, or a cube, onto itself.
#
# Here $k$ is the Laplace kernel, and the teacher is $|G|\,k_G$. That factor makes every target as
# rough as a *Laplace field*, one drawn from $k$ itself, so that all can share one plot.

# %%
result = ck.studies.run("any-symmetry")
recorded = ck.studies.recorded("any-symmetry")
study = ck.studies.any_symmetry

# %% [markdown]
# We check both this page's run and a longer, recorded one. {ref}`reproducing` gives its command.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Left: averaged students, from 64 points up, with the order of each group in brackets. Right: the same errors against $|G|\\,p$. Five groups (circles) fall on the curve of no symmetry, which the dashed line continues with slope $-1/3$. Three (triangles) approach it from above. Error bars are standard errors, mostly smaller than the markers.", "name": "fig-any-collapse"}}
figure = study.draw(result)

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The recorded run, which goes up to four times further. The triangles keep closing in.", "name": "fig-any-recorded"}}
figure = study.draw(recorded)

# %% [markdown]
# The curves collapse, though three of them take their time.
#
# ## Mirrors slow the collapse
#
# Why do the triangles in {numref}`fig-any-collapse` lie high? Their groups contain *mirrors*:
# maps that leave a whole plane in place, such as $x_1 \to -x_1$. A point near a mirror is near its
# own copy, so that copy brings little news.
#
# We can work out the cost on the torus. As in {ref}`spectra`, averaging keeps the eigenvalues, and
# leaves one mode for each orbit of waves. By Burnside's lemma, the number of orbits is the mean
# number of waves that an element of $G$ leaves unchanged.
#
# Count the waves whose wave vector is shorter than $m$. The identity leaves the whole ball
# unchanged, a mirror leaves a disc, and any other map at most a line.
#
# For $x_1 \to -x_1$ the disc holds $\pi m^2$ waves. On the torus this map fixes two planes,
# $x_1 = 0$ and $x_1 = 1/2$, so that is $\pi m^2/2$ for each unit of area. If the mirrors have the
# total area $A$,
#
# $$
# \text{modes} \approx \frac1{|G|} \Big( \frac{4\pi}3\, m^3 + \frac{\pi A}2\, m^2 \Big) .
# $$ (eq-any-modes)
#
# The first term is {eq}`eq-any-gain` again: with $|G|$ times fewer modes to learn, each point goes
# $|G|$ times further. The second is the correction.
#
# Now use {ref}`learning-curves`. The eigenvalues fall as $m^{-4}$, and meet the threshold $\kappa$
# at some $m_0$. The shares $\lambda/(\lambda + \kappa)$ learnt of all modes add up to $p$, so the
# mirrors' extra modes lower $m_0$. That raises the error, which for our teacher is
# $|G|\,p\,\kappa$.

# %%
u, half, area, total = sp.symbols("u m_0 A N", positive=True)  # κ = λ(m₀), u = m/m₀, N = |G|p


def learnt(modes):
    return sp.integrate(sp.diff(modes, u) / (1 + u**4), (u, 0, sp.oo))


ball = learnt(4 * sp.pi / 3 * (half * u) ** 3)
discs = learnt(sp.pi * area / 2 * (half * u) ** 2)

# To keep ball + discs = N, m₀ shrinks by the share discs/3N, and κ ∝ m₀⁻⁴.
without_mirrors = sp.cbrt(total / ball.subs(half, 1))
excess = (4 * discs / (3 * total)).subs(half, without_mirrors)
c = float(excess.subs({area: 1, total: 1}))
excess.evalf(3)

# %% [markdown]
# So, with $c$ = {eval}`f"{c:.2f}"`,
#
# $$
# \frac{E_G(p)}{E(|G|\,p)} \approx 1 + \frac{c\,A}{(|G|\,p)^{1/3}} .
# $$ (eq-any-mirrors)
#
# This correction is the book's own. It is the share of the volume that lies within about one
# spacing of a mirror, and it dies as slowly as the error itself.
#
# (check-any-torus)=
# `torus_spectrum` counts the orbits exactly, for any group. Its prediction should agree with
# {eq}`eq-any-mirrors` at large $p$. The six permutations have three mirrors, each of area $\sqrt2$.
#
# We also measure one error on the torus. The theory is about 2% low in three dimensions and up
# to 6% in two, and mirrors are planes, so we allow the larger.

# %%
periodic = ck.PeriodicLaplace()
symmetric = periodic.averaged(ck.Permutations([[1, 2, 0], [1, 0, 2]]))
spectrum = ck.theory.torus_spectrum(symmetric, dim=3)

p = 10**8
plain = ck.predict_curve(ck.theory.torus_spectrum(periodic, dim=3), [6 * p])
ratio = 6 * ck.predict_curve(spectrum, [p]).mean[0] / plain.mean[0]
assert np.isclose(ratio - 1, c * 3 * 2**0.5 / (6 * p) ** (1 / 3), rtol=0.01)

measured = ck.teacher_student_curve(symmetric, symmetric, 3, [128], repeats=8, test_size=200)
agreement = measured.ratio(ck.predict_curve(spectrum, [128]))
assert abs(agreement.value - 1) < 0.06 + 4 * agreement.stderr

# %% [markdown]
# The measured error is {eval}`f"{agreement:.2f}"` times the predicted one. Here and below, ± gives a
# 95% interval.
#
# Back on the cube, a sign flip fixes only the plane through the centre, of area 1. Nothing is left
# to fit.

# %%
areas = dict.fromkeys(study.GROUPS, 0) | {
    "permutations": 3 * 2**0.5,
    "sign flips": 3,
    "permutations, sign flips": 3 + 6 * 2**0.5,
}

# %% tags=["hide-input"] mystnb={"figure": {"caption": "What is left after the collapse, in the recorded run, with standard errors. Groups without mirrors (circles) are soon within a few per cent of the plain curve. The others (triangles) come down towards their dashed lines, which are the first correction for their mirrors.", "name": "fig-any-mirrors"}}
totals = recorded.curves["no symmetry"].sizes[2:]
figure, ax = plt.subplots(figsize=(6.4, 3.8))
for name, style in study.STYLES.items():
    left = [study.mismatch(recorded, name, n) for n in totals]
    values, errors = [e.value for e in left], [e.stderr for e in left]
    ax.errorbar(totals, values, errors, linestyle="none", label=name, **style)
    colour = style["color"] if areas[name] else ck.plot.COLOURS["theory"]
    ax.plot(totals, 1 + c * areas[name] / totals ** (1 / 3), "--", color=colour, linewidth=1)
ck.plot.log_axes(ax)
ax.set(xlabel="points with their copies, $|G|\\,p$", ylabel="$E_G(p)\\ /\\ E(|G|\\,p)$")
ax.legend(loc="upper right")
plt.show()

# %% [markdown]
# (check-any-collapse)=
# At the plain curve's largest size, every group should agree with {eq}`eq-any-mirrors`, up to the
# noise and the terms of second order that we dropped. One is the square of the correction. The
# others come from the lines that maps leave in place: fewer than $|G|$ lines, each with a share of
# about $(|G|\,p)^{-2/3}$ of the volume.
#
# Without the correction, the groups with mirrors should not agree.

# %%
for run in (result, recorded):
    n = run.curves["no symmetry"].sizes[-1]
    for name, mirrors in areas.items():
        left, correction = study.mismatch(run, name, n), c * mirrors / n ** (1 / 3)
        dropped = correction**2 + study.order(name) * n ** (-2 / 3)
        assert abs(left.value - 1 - correction) < 4 * left.stderr + dropped
        if mirrors and run is recorded:
            assert left.value - 1 > 4 * left.stderr + dropped

worst = max(abs(study.mismatch(recorded, g, n).value - 1) for g in areas if not areas[g])

# %% [markdown]
# In the recorded run, at $|G|\,p$ = {eval}`int(n)`, the five groups without mirrors are all within
# {eval}`f"{worst:.1%}"` of the plain curve. For the largest group the first correction is only
# rough: its error is {eval}`f"{left.value:.2f}"` times the plain one, and {eq}`eq-any-mirrors` gives
# {eval}`f"{1 + correction:.2f}"`.
#
# ## The gain
#
# Finally we give each teacher a plain student too, and call the ratio of the two errors the *gain*.
# The table is from the recorded run. The gain is taken at the largest $p$, and $\beta$ is fitted
# over the last three doublings.

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
rows = [r"| Group | $\lvert G\rvert$ | $\beta$ | Gain | $\lvert G\rvert^{1/3}$ |", "|---" * 5 + "|"]
for name in study.GROUPS:
    beta = study.exponent(recorded.curves[f"{name}: averaged"])
    order, gain = study.order(name), study.gain(recorded, name)
    cells = f"{beta:.3f} | {gain:.3f}".replace(" ± ", "&nbsp;±&nbsp;")
    rows.append(f"| {name} | {order} | {cells} | {order ** (1 / 3):.3f} |")
Markdown("\n".join(rows))

# %% [markdown]
# The exponents lie above $1/3$, as they did for shifts, because the layer next to the walls is
# still thinning. Mirrors act as further walls, and steepen their three curves more. Most gains come
# out high too. Mirrors do not spoil them, since they also make the target harder for the plain
# student.
#
# (check-any-gain)=
# We allow for the walls as in {ref}`teacher-student`, both in $\beta$ and in the power of $|G|$
# that gives the gain. For $\beta$ we add the slope of {eq}`eq-any-mirrors`.

# %%
for run in (result, recorded):
    for name, mirrors in areas.items():
        beta, order = study.exponent(run.curves[f"{name}: averaged"]), study.order(name)
        walls = beta.window[0] ** (-1 / 3) / 3
        steeper = c * mirrors / (order * beta.window[0]) ** (1 / 3) / 3
        assert -4 * beta.stderr < beta.value - 1 / 3 < walls + steeper + 4 * beta.stderr

        gain = study.gain(run, name)
        noise = 4 * gain.stderr / gain.value / np.log(order)
        assert abs(np.log(gain.value) / np.log(order) - 1 / 3) < walls + noise

# %% [markdown]
# So a finite group does not lift the curse. Even all 48 symmetries of the cube lower the error only
# {eval}`f"{study.gain(recorded, 'permutations, sign flips').value:.1f}"` times.
#
# ## A continuous symmetry changes the exponent
#
# A finite group folds the cube into a smaller piece, but that piece still has three dimensions.
# The rotations about an axis do more. An orbit is now a whole circle, and a target that is
# constant on it depends on just two numbers: the distance from the axis, and the height.
#
# A student that knows this works in two dimensions. With orbits of dimension $q$, we expect
#
# $$
# \beta = \frac1{d - q}
# $$ (eq-any-continuous)
#
# for a target as rough as a Laplace field. So we take as teacher the Laplace kernel of those two
# numbers. It is also the student that knows all rotations. Three others know none, 4 or 16.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "One target that no rotation about an axis changes, and four students, with standard errors. The dashed lines have slopes $-1/3$ and $-1/2$. The student that knows 16 rotations keeps up with the one that knows all of them for a while, and then bends to the slope of the plain one.", "name": "fig-any-rotations"}}
figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.5), sharey=True)
for ax, run, title in zip(axes, (result, recorded), ("this page's run", "recorded"), strict=True):
    study.draw_rotations(run, ax)
    ax.set_title(title)
axes[0].legend(loc="lower left")
axes[1].set_ylabel("")
plt.show()

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
rows = [r"| The student knows | Recorded $\beta$ | Theory |", "|---" * 3 + "|"]
for name, theory in zip(study.TURNING, ["1/3", "1/3", "1/3", "1/2"], strict=True):
    rows.append(f"| {name} | {study.exponent(recorded.curves[name]):.3f} | {theory} |")
Markdown("\n".join(rows))

# %% [markdown]
# At small $p$, the 16 copies of a point are closer to each other than to the next point's, and
# act as a whole circle. But points get denser and the copies do not. In the end every finite
# group shows its gaps.
#
# (check-any-continuous)=
# We check the four exponents, with the same allowance for the walls, and that the gain of all
# rotations over 16 keeps growing.

# %%
for run in (result, recorded):
    *finite, continuous = (study.exponent(run.curves[name]) for name in study.TURNING)
    for beta, dim in zip([*finite, continuous], [3, 3, 3, 2], strict=True):
        walls = beta.window[0] ** (-1 / dim) / dim
        assert abs(beta.value - 1 / dim) < walls + 4 * beta.stderr
    assert continuous.value - max(beta.value for beta in finite) > (1 / 2 - 1 / 3) / 2

    some, every = run.curves["16 rotations"], run.curves["all rotations"]
    assert some.ratio(every, every.sizes[-1]).low > some.ratio(every, 64, 64).high

# %% [markdown]
# This is a modest cure. A continuous symmetry removes at most as many dimensions as it has
# parameters. Moving and turning an image have three between them, and the image has hundreds of
# dimensions.
#
# ## What we have learnt
#
# - Averaging a kernel over a group is exactly augmenting the data with it.
# - A finite group multiplies the data by $|G|$, and so lowers the error by $|G|^\beta$. It leaves
#   the exponent alone.
# - Near a mirror, copies are worth less than fresh points. That adds an error in proportion to the
#   mirrors' area, which fades as $p$ grows.
# - A continuous symmetry removes dimensions, and does change the exponent.
#
# {ref}`digit-positions` takes the rule $|G|^\beta$ to real digits.
#
# ## Exercises
#
# **1. Only small shifts.** `ck.ShiftWindow(1, dims=2)` moves an image by at most one pixel each
# way. On images of $5 \times 5$ pixels, is that a group? Is averaging over it still augmentation?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# No: two steps to the left leave the window. The average must then move both points, to stay a
# kernel. It is not invariant, and its predictor is not that of the augmented set.
window = ck.ShiftWindow(1, dims=2)
images, others = (ck.data.uniform_cube(20, (5, 5), seed) for seed in (0, 1))
labels = images.sum((1, 2)).sin()
averaged = ck.KernelRidge(laplace.averaged(window)).fit(images, labels)
copies = window.orbit(images).flatten(0, 1)
augmented = ck.KernelRidge(laplace).fit(copies, labels.repeat_interleave(9))

gap = (averaged.predict(others) - augmented.predict(others)).abs().max()
print(f"the predictions differ by up to {gap:.3f}")
assert gap > 1e-3
assert not torch.allclose(averaged.predict(others.roll(1, 2)), averaged.predict(others))

# %% [markdown]
# **2. The largest group.** All $d!$ permutations and $2^d$ sign flips together make a huge group.
# Does its gain $|G|^{1/d}$ stay bounded as $d$ grows? Is a million points enough to reach that gain
# on the torus?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# By Stirling's formula the gain grows as 2d/e, where that of the shifts tends to 1. But there
# are d² mirrors, so the limit comes ever later. Until then the gain is larger than the limit.
d = sp.Symbol("d", positive=True)
assert sp.limit((2**d * sp.gamma(d + 1)) ** (1 / d) / d, d, sp.oo) == 2 / sp.E

ratios = []
for dim in (2, 3, 4, 5):
    swap = ck.Permutations([[1, 0, *range(2, dim)]])
    group = ck.Shifts() * swap * ck.SignFlips()
    teacher = periodic.averaged(group)
    unaware, aware = (
        ck.predict_curve(ck.theory.torus_spectrum(student, dim, teacher), [10**6]).mean[0]
        for student in (periodic, teacher)
    )
    gain, limit = unaware / aware, group.order([dim]) ** (1 / dim)
    print(f"d = {dim}: gain {gain:.2f}, limit {limit:.2f}")
    ratios.append(gain / limit)
assert abs(ratios[0] - 1) < 0.01 and ratios == sorted(ratios)

# %% [markdown]
# **3. Every rotation.** Let the target depend on the distance from the centre alone. What
# exponents do you expect from a student that knows this, and from one that does not?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Orbits are spheres, so q = 2 and β = 1. The plain student stays near 1/3.
radial = ck.kernel(lambda x, y: laplace(x.norm(dim=1), y.norm(dim=1)))
aware, unaware = (
    ck.teacher_student_curve(radial, student, 3, [32, 128, 512], repeats=6).exponent()
    for student in (radial, laplace)
)
print(f"β = {aware:.2f} and {unaware:.2f}")
assert aware.value > 2 * unaware.value
assert abs(aware.value - 1) < 4 * aware.stderr + 0.1  # few points lie near either end of the range
