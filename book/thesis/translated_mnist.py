# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (translated-mnist)=
# # Translated MNIST
#
# So far every target was a random field, made to fit the theory. Does the picture survive on real
# images?
#
# The picture is this: a kernel that knows about shifts has a lower error, but the same exponent.
# Section 4.2 of {cite:t}`favero2020` tests it on handwritten digits, and so will we.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from IPython.display import Markdown
from scipy.linalg import eigvalsh

import cntk_lib as ck

ck.plot.use_style()

# %% [markdown]
# ## The task
#
# The digits are from MNIST, by LeCun, Cortes and Burges. The label is $+1$ for an even digit and
# $-1$ for an odd one.
#
# MNIST digits are centred, so shifts would hardly matter. The thesis therefore pads each
# $28 \times 28$ image to $36 \times 36$, and moves the digit at random.

# %%
x, y = ck.data.translated_mnist(1500)
x.shape

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Translated digits and their labels, as in thesis Fig. 4.3. The cross marks the centre of the image. Moving a digit changes almost every lit pixel, and never the label.", "name": "fig-mnist-digits"}}
figure, axes = plt.subplots(2, 6, figsize=(7.2, 2.9))
for ax, image, label in zip(axes.flat, x, y, strict=False):
    ax.imshow(image, cmap="gray_r")
    ax.plot(17.5, 17.5, "+", color=ck.plot.COLOURS["other"], markersize=9)
    ax.set(xticks=[], yticks=[], title="even, +1" if label > 0 else "odd, −1")
    ax.spines[:].set(visible=True, color="0.7")
plt.show()

# %% [markdown]
# ## Choices that the thesis leaves open
#
# To rerun the experiment we must settle several things that its description does not. Two of
# them turn out to matter, the bandwidth and the window of the fit, and we come back to both.
#
# | Choice | Ours |
# |---|---|
# | Pixel values | divided by 255, so between 0 and 1 |
# | Translation | whole pixels, uniform from −4 to 4 on each axis, so nothing wraps around |
# | Shifts in the kernel | all $36 \times 36 = 1296$ cyclic shifts in two dimensions |
# | Bandwidth | 10, close to the typical distance between two images |
# | Ridge | none |
# | Split | each run shuffles one pool of digits, and sets 1000 aside for testing |
# | Error | the mean squared error of the predicted label |
# | Fit of the exponent | from a quarter of the largest $p$ up to it |
#
# With a bandwidth $\sigma$, the two kernels are (thesis eqs. 3.31 and 3.32)
#
# $$
# k_L(x, x') = e^{-\|x - x'\| / \sigma},
# \qquad
# k_C(x, x') = \frac1{1296} \sum_a k_L(x, t_a x') .
# $$ (eq-mnist-kernels)
#
# (check-mnist-invariance)=
# The second cannot see where a digit is. Move every image somewhere else, and its Gram matrix
# should stay the same.

# %%
laplace = ck.Laplace(bandwidth=10.0)
convolutional = laplace.averaged(ck.Shifts(dims=2))

few = x[:20].double()
moved = torch.stack([image.roll((i, 3 * i), (0, 1)) for i, image in enumerate(few)])

assert torch.allclose(convolutional(moved), convolutional(few), rtol=1e-10)
assert not torch.allclose(laplace(moved), laplace(few), rtol=0.1)

# %% [markdown]
# ## All 1296 shifts at once
#
# Taken literally, {eq}`eq-mnist-kernels` needs 1296 distances for each pair of images, each a sum
# over 1296 pixels. There is a much cheaper way. A shift does not change a norm, so
#
# $$
# \|x - t_a x'\|^2 = \|x\|^2 + \|x'\|^2 - 2\, x \cdot t_a x' .
# $$ (eq-mnist-distance)
#
# The last term, as a function of $a$, is the *cross-correlation* of the two images. One Fourier
# transform gives it for every shift.
#
# (check-mnist-fft)=
# Here is the whole kernel for one pair, in four lines.

# %%
first, second = few[:2]
spectrum = torch.fft.fft2(first).conj() * torch.fft.fft2(second)
overlaps = torch.fft.ifft2(spectrum).real
distances = (first.square().sum() + second.square().sum() - 2 * overlaps).sqrt()
by_hand = torch.exp(-distances / 10).mean()

assert torch.isclose(by_hand, convolutional(few[:2])[0, 1], rtol=1e-12)

# %% [markdown]
# The library does the same in compiled code. It also takes care when $x'$ is nearly a shift of
# $x$, where the subtraction in {eq}`eq-mnist-distance` loses its digits. See {ref}`performance`.
#
# ## The learning curves
#
# The study calls `ck.learning_curve` once for each kernel.

# %%
result = ck.studies.run("mnist-regression")
plain = result.curves["Laplace"]
averaged = result.curves["convolutional Laplace"]

largest = plain.sizes[-1]
betas = [curve.exponent(largest / 4) for curve in (plain, averaged)]
gain = plain.ratio(averaged, largest)

# %% [markdown]
# That was {eval}`result.parameters["repeats"]` runs on a pool of
# {eval}`result.parameters["pool"]` digits, in {eval}`f"{result.seconds:.0f}"` seconds.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Thesis Fig. 4.4b, recomputed. Always answering 0 would give an error of 1. The convolutional kernel starts to learn at once, while the plain one needs about a thousand examples to get going. From there on the two fall side by side. Dashed lines are the fits, and error bars are standard errors.", "name": "fig-mnist-curves"}}
figure = ck.studies.mnist_regression.draw(result)

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
PUBLISHED = 0.37  # the thesis's exponent, for both kernels
shown = [np.abs(plain.sizes - p).argmin() for p in (128, 1024, largest)]
heads = " | ".join(f"Error at $p = {plain.sizes[k]}$" for k in shown)
rows = [f"| Kernel | {heads} | $\\beta$ | Thesis |", "|---" * 6 + "|"]
for (name, curve), beta in zip(result.curves.items(), betas, strict=True):
    errors = " | ".join(f"{curve.mean[k]:.3f} ({1000 * curve.stderr[k]:.0f})" for k in shown)
    fit = f"{beta:.3f}".replace(" ", "&nbsp;")
    rows.append(f"| {name} | {errors} | {fit} | {PUBLISHED} |")
Markdown("\n".join(rows))

# %% [markdown]
# Brackets give the standard error in the last digits, and ± a 95% interval.
#
# (check-mnist-gain)=
# The convolutional kernel wins at every size from 100 examples up. At the largest, its error is
# {eval}`f"{gain:.1f}"` times lower.

# %%
assert all(plain.ratio(averaged, p, p).low > 1 for p in plain.sizes[plain.sizes >= 100])

# %% [markdown]
# Now the exponents. Our intervals describe this one pool of digits, since every run draws from it.
# Another pool would move $\beta$ further, by up to the scatter of a single run. That scatter is
# the fair yardstick for a comparison with the thesis.
#
# (check-mnist-exponents)=
# By that yardstick the two exponents agree with each other, and with the published 0.37.

# %%
scatter = [beta.stderr * len(plain.errors) ** 0.5 for beta in betas]

assert abs(betas[0].value - betas[1].value) < 3 * np.hypot(*scatter)
for beta, spread in zip(betas, scatter, strict=True):
    assert abs(beta.value - PUBLISHED) < 3 * spread

# %% [markdown]
# The scatter is {eval}`f"{scatter[0]:.2f}"` for the plain kernel and {eval}`f"{scatter[1]:.2f}"`
# for the convolutional one. The check allows three times that, so it is a loose one: it tells
# a third from a tenth, but it cannot confirm the second digit of 0.37.
#
# The window matters too. Fitted from $p = 100$ to $p = 1024$, the exponents are
# {eval}`f"{plain.exponent(100, 1024):.2f}"` and {eval}`f"{averaged.exponent(100, 1024):.2f}"`. They
# become equal only at large $p$, as the thesis says.
#
# ## Two things the theory does not explain
#
# With $d = 1296$ pixels, the theory of random fields gives $\beta = 1/d$ =
# {eval}`f"{1 / 1296:.4f}"`. The measured exponent is {eval}`f"{betas[0].value * 1296:.0f}"` times
# larger. The thesis's explanation is that digits do not fill the space of all images: they lie
# near a surface of far lower dimension.
#
# The same theory gives a gain of $d^{1/d}$ = {eval}`f"{1296 ** (1 / 1296):.4f}"`, where we measure
# {eval}`f"{gain.value:.1f}"`. The more general rule of {ref}`teacher-student` does better. A
# symmetry that multiplies the data by $m$ gains $m^\beta$.
#
# Our digits take $9 \times 9 = 81$ positions, and $81^\beta$ =
# {eval}`f"{81 ** betas[0].value:.1f}"`. That is the right size, but one number is not a test.
# {ref}`digit-positions` makes one.
#
# (check-mnist-beyond-theory)=
# What is certain is that the formulas for the cube, read literally, miss by far.

# %%
assert min(beta.low for beta in betas) > 100 / 1296
assert gain.low > 2 * 1296 ** (1 / 1296)

# %% [markdown]
# ## The bandwidth
#
# Thesis eq. 3.31 has $\sigma = 1$. That suits the unit cube, but two of our images are typically
# {eval}`f"{torch.pdist(x[:500].flatten(1)).median():.1f}"` apart. At $\sigma = 1$ the kernel between
# them is almost zero, and each example says nothing about any other.
#
# Let us try a range of bandwidths, on a smaller pool.

# %%
bandwidths = [1, 3, 10, 30, 100]
setup = {"sizes": [250, 500, 1000], "test_size": 500}
scan = {"Laplace": [], "convolutional Laplace": []}
for bandwidth in bandwidths:
    base = ck.Laplace(bandwidth)
    for name, kernel in zip(scan, [base, base.averaged(ck.Shifts(2))], strict=True):
        scan[name].append(ck.learning_curve(kernel, x, y, **setup))

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The error with 1000 examples, against the bandwidth, with standard errors. From the typical distance between images (dotted) upwards, the bandwidth hardly matters. At bandwidth 1 the plain kernel does little better than always answering 0.", "name": "fig-mnist-bandwidth"}}
figure, ax = plt.subplots(figsize=(5.6, 3.4))
for name, measured in scan.items():
    means, errors = zip(*((c.mean[-1], c.stderr[-1]) for c in measured), strict=True)
    ax.errorbar(bandwidths, means, errors, marker="o", color=ck.plot.COLOURS[name], label=name)
ax.axvline(torch.pdist(x[:500].flatten(1)).median(), color="0.4", linestyle=":")
ax.set(xscale="log", xlabel=r"bandwidth $\sigma$", ylabel="mean squared error", ylim=(0, 1.05))
ax.legend()
plt.show()

# %% [markdown]
# Why does a large bandwidth do no harm? There $e^{-s/\sigma} \approx 1 - s/\sigma$ at distance $s$, and an
# interpolant does not change when its kernel is rescaled. What remains is the cusp $-s$, and the
# cusp is what sets the exponent.
#
# (check-mnist-bandwidth)=
# So the published curves need a bandwidth near the typical distance or above it, and not that of
# eq. 3.31. At 1 the plain kernel has barely begun to learn, while the step from 10 to 100 changes
# either error more than ten times less than the step from 1 to 10.

# %%
narrow, _, usual, _, wide = scan["Laplace"]
assert narrow.mean[-1] > 0.9
assert narrow.exponent().high < usual.exponent().low / 2
for narrow, _, usual, _, wide in scan.values():
    assert abs(wide.mean[-1] - usual.mean[-1]) < (narrow.mean[-1] - usual.mean[-1]) / 10

# %% [markdown]
# ## At the thesis's scale
#
# The thesis goes up to $p = 10^4$, which needs more digits than ship with the library. Here is a
# recorded run, on a pool drawn from all 70,000. {ref}`reproducing` gives its command.

# %%
recorded = ck.studies.recorded("mnist-regression")
full = [curve.exponent(2500) for curve in recorded.curves.values()]

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The recorded run. The gap between the two kernels has stopped growing, and both keep falling at about the slope that the smaller pool gave.", "name": "fig-mnist-recorded"}}
figure = ck.studies.mnist_regression.draw(recorded)

# %% [markdown]
# Its {eval}`recorded.parameters["repeats"]` runs, as many as the thesis's, all draw from one pool
# of {eval}`recorded.parameters["pool"]` digits. The exponents are {eval}`f"{full[0]:.3f}"` for the
# plain kernel and {eval}`f"{full[1]:.3f}"` for the convolutional one.
#
# (check-recorded-mnist)=
# On this pool the two are a little below the published 0.37, and a little apart, by more than their
# intervals. They are still within three times the scatter of a single run.

# %%
assert full[1].high < full[0].low < full[0].high < PUBLISHED
for beta in full:
    assert abs(beta.value - PUBLISHED) < 3 * beta.stderr * recorded.parameters["repeats"] ** 0.5

# %% [markdown]
# ## Past the thesis: all 60,000 digits
#
# Do the two slopes stay together? MNIST has six times more training digits than the thesis used.
#
# Their Gram matrix would take 29 GB in float64, and its Cholesky factor as much again. So the
# library keeps only the lower triangle, and turns it into the factor strip by strip. `KernelRidge`
# does the same whenever memory is short.
#
# (check-mnist-float32)=
# Float32 entries take less than half the time of float64 ones. Are they good enough? On a small
# set they leave the test error as it was.

# %%
single, double = (
    ck.learning_curve(convolutional, points, y, [1000], test_size=500, repeats=1).mean[0]
    for points in (x, x.double())
)
assert abs(single / double - 1) < 1e-3  # the test set's own noise is a hundred times that

# %% [markdown]
# The two differ by a fraction {eval}`f"{abs(single / double - 1):.0e}"`. But a larger matrix holds
# more rounding errors, and has smaller eigenvalues for them to spoil. Call the matrix of errors $E$.
# Then $K + E$ is sure to be positive definite as long as all eigenvalues of $K^{-1}E$ lie between
# $-1$ and 1. Let us see how the largest of them grows.

# %%
exact = convolutional(x.double()).numpy()
rounding = convolutional(x).numpy() - exact
counts = [188, 375, 750, 1500]
distortion = [abs(eigvalsh(rounding[:p, :p], exact[:p, :p])).max() for p in counts]
growth = np.polyfit(np.log(counts), np.log(distortion), 1)[0]
at_the_end = distortion[-1] * (60_000 / counts[-1]) ** growth
assert at_the_end < 1

# %% [markdown]
# It is {eval}`f"{distortion[-1]:.2f}"` at 1500 digits, and grows with the power
# {eval}`f"{growth:.1f}"` of $p$. That leads to about {eval}`f"{at_the_end:.1f}"` at 60,000, in the
# worst of 60,000 directions. So float32 will do here, though it would not on a million digits. The
# factorisation is in float64 in any case.

# %%
whole = ck.studies.recorded("mnist-all")
all_plain, all_averaged = whole.curves["Laplace"], whole.curves["convolutional Laplace"]
late = [curve.exponent(15_000) for curve in (all_plain, all_averaged)]

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Exact ridgeless regression on up to 60,000 digits, with all 1296 shifts. There is one nested sequence of training sets, so the error bars show only the noise of the test digits.", "name": "fig-mnist-all"}}
figure = ck.studies.mnist_all.STUDY.draw(whole)

# %% [markdown]
# From $p = 15{,}000$ on, the exponents are {eval}`f"{late[0]:.2f}"` for the plain kernel and
# {eval}`f"{late[1]:.2f}"` for the convolutional one. Both meet the same test digits, so the ratio of
# their errors is the sharper test. Its exponent is the difference of the two.

# %%
quotient = ck.Curve(all_plain.sizes, all_plain.errors / all_averaged.errors)
apart, apart_overall = quotient.exponent(15_000), quotient.exponent(3750)
gains = [all_plain.ratio(all_averaged, p, p) for p in (3750, 60_000)]
wrong = [100 * whole.curves[f"{name}, misclassified"].mean[-1] for name in scan]

# %% [markdown]
# (check-mnist-all)=
# They are nearly equal, but probably not quite. The difference is {eval}`f"{apart:.3f}"` in that
# window, which allows zero. From $p = 3750$ on it is {eval}`f"{apart_overall:.3f}"`, which does
# not, though one training sequence makes these intervals too narrow. So the gain shrinks a little,
# from {eval}`f"{gains[0]:.1f}"` to {eval}`f"{gains[1]:.1f}"`, while the data grow sixteenfold. Both
# exponents stay below the published 0.37.

# %%
assert apart.low < 0 < apart_overall.low
assert apart_overall.high < late[1].low / 3  # small beside the exponents themselves
assert gains[0].value > gains[1].value > 3
assert max(beta.high for beta in late) < PUBLISHED

# %% [markdown]
# At the end the plain kernel gets the parity of {eval}`f"{wrong[0]:.1f}%"` of the test digits
# wrong, and the convolutional one {eval}`f"{wrong[1]:.1f}%"`. The run, with both kernels, took
# {eval}`f"{whole.provenance['cpu_seconds'] / 3600:.1f}"` hours of one core's time, and
# {eval}`f"{whole.provenance['peak_bytes'] / 1e9:.1f}"` GB of memory at its peak.
#
# ## What we have learnt
#
# - On real digits, as on random fields, the shift average lowers the curve and leaves its final
#   slope about the same, all the way to 60,000 digits.
# - The exponent is near a third, not $1/d$, and the gain is a factor of several, not $d^{1/d}$.
#   What carries over from the theory is its shape, not its numbers.
# - The bandwidth must not be much smaller than the distance between the data.
#
# {ref}`digits-in-depth` asks where this exponent comes from, and {ref}`digit-positions` the gain.
#
# ## Exercises
#
# **1. Centred digits.** Set `max_shift=0`, so that no digit is moved. Which of the two errors
# changes? Does the convolutional kernel still help?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Only the plain kernel can notice. The convolutional one keeps a smaller lead,
# since even centred digits do not line up exactly.
centred, labels = ck.data.translated_mnist(1500, max_shift=0)
new_plain = ck.learning_curve(laplace, centred, labels, **setup)
new_averaged = ck.learning_curve(convolutional, centred, labels, **setup)
old_plain, old_averaged = (measured[2] for measured in scan.values())

print("gain on translated digits:", old_plain.ratio(old_averaged, 1000))
print("gain on centred digits:   ", new_plain.ratio(new_averaged, 1000))
assert np.allclose(new_averaged.errors, old_averaged.errors, rtol=1e-2)
assert new_plain.ratio(new_averaged, 1000).low > 1
assert old_plain.ratio(new_plain, 1000).low > 1

# %% [markdown]
# **2. One-dimensional shifts.** The thesis defines shifts only for vectors. Flatten each image, and
# average over the 1296 shifts of that vector. Is the error different?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Hardly. The two groups differ only for pixels that leave by one side of the
# image, which come back one row lower.
flat = ck.learning_curve(laplace.averaged(ck.Shifts(1)), x.flatten(1), y, **setup)
print(flat.ratio(old_averaged, 1000))
assert abs(flat.mean[-1] - old_averaged.mean[-1]) < old_averaged.stderr[-1]

# %% [markdown]
# **3. The real NTK.** The Laplace kernel stands in for the tangent kernel of a network. Use
# `ck.ReluNTK(bias=1.0)` itself. Does averaging still pay?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
ntk = ck.ReluNTK(bias=1.0)
dense = ck.learning_curve(ntk, x, y, **setup)
pooled = ck.learning_curve(ntk.averaged(ck.Shifts(2)), x, y, **setup)
print(f"errors {dense.mean[-1]:.3f} and {pooled.mean[-1]:.3f}")
assert dense.ratio(pooled, 1000).low > 2
