# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (digits-classified)=
# # Classifying the digits
#
# Even or odd is a yes-or-no question, and so far we have scored the answers by their squared
# error. What if we only count the mistakes?
#
# The last experiment of {cite:t}`favero2020` does that, with a *support vector machine* (SVM). We
# derive the method, check its equations on real digits, and then measure its learning curves.

# %%
import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
from IPython.display import Markdown, Math

import cntk_lib as ck

ck.plot.use_style()

# %% [markdown]
# ## The widest margin
#
# Write the kernel as a product of features, $k(x, x') = \Psi(x) \cdot \Psi(x')$. The SVM answers
# with the sign of $f(x) = w \cdot \Psi(x) + b$ (thesis eq. 4.4, where $\Psi$ is $\phi$).
#
# The *margin* of an example with label $y_i = \pm 1$ is $y_i f(x_i)$. We want every margin to
# reach 1, with weights as small as possible. An example may fall short by a *slack* $\xi_i$, at a
# price $C$:
#
# $$
# \min_{w, b, \xi}\ \tfrac12 \|w\|^2 + C \sum_i \xi_i
# \quad\text{with}\quad
# y_i f(x_i) \ge 1 - \xi_i, \quad \xi_i \ge 0 .
# $$ (eq-svm-primal)
#
# This is the *primal* problem. It differs from thesis eqs. 4.5 and 4.6 in two details: the factor
# $\frac12$, and $\ge$ for $>$. We will see why both are needed.
#
# ## The dual problem
#
# There may be infinitely many features, so we must get rid of $w$. Give the two constraints
# Lagrange multipliers $\alpha_i \ge 0$ and $\mu_i \ge 0$, and ask for a stationary point in $w$,
# $b$ and $\xi$. Two examples with one feature show the pattern. We leave the factor in front of
# $\|w\|^2$ open, as $c$.

# %%
w, b, c, C = sp.symbols("w b c C")
label, psi, xi = (sp.symbols(f"{name}_1:3") for name in ("y", "Psi", "xi"))
mult, mu = sp.symbols("alpha_1:3"), sp.symbols("mu_1:3")

lagrangian = c * w**2 + C * sum(xi)
for i in range(2):
    excess = label[i] * (w * psi[i] + b) - 1 + xi[i]
    lagrangian -= mult[i] * excess + mu[i] * xi[i]

stationary = sp.solve([lagrangian.diff(v) for v in (w, *xi)], [w, *mu])
balance = -lagrangian.diff(b)
remainder = sp.expand((lagrangian + b * balance).subs(stationary))

# %% tags=["hide-input"]
lines = [f"{sp.latex(v)} &= {sp.latex(sp.together(stationary[v]))}" for v in (w, mu[0])]
lines.append(f"0 &= {sp.latex(balance)}")
lines.append(rf"\text{{what remains}} &= {sp.latex(sum(mult) - sp.factor(sum(mult) - remainder))}")
Math(r"\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}")

# %% [markdown]
# Since $\mu_i \ge 0$, no $\alpha_i$ can exceed $C$. The features now appear only in products,
# which are kernel values. With $c = \frac12$ we get the *dual* problem (eqs. 4.7–4.9),
#
# $$
# \max_\alpha\ \sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}
# \quad\text{with}\quad
# \sum_i \alpha_i y_i = 0, \quad 0 \le \alpha_i \le C ,
# $$ (eq-svm-dual)
#
# and the predictor (eq. 4.10),
#
# $$
# f(x) = \sum_i \alpha_i y_i\, k(x_i, x) + b .
# $$ (eq-svm-predictor)
#
# (check-svm-half)=
# The thesis prints this dual, but its eq. 4.5 has $c = 1$. Only $c = \frac12$ leads here.

# %%
weight = sum(mult[i] * label[i] * psi[i] for i in range(2))
printed_dual = sum(mult) - weight**2 / 2
assert sp.expand(remainder.subs(c, sp.Rational(1, 2)) - printed_dual) == 0
assert sp.expand(remainder.subs(c, 1) - printed_dual) != 0

# %% [markdown]
# ## The equations, on real digits
#
# `ck.KernelSVC` computes the Gram matrix and hands the dual to scikit-learn's solver. We fit 400
# digits, with $C$ small enough that some of them take the slack.

# %%
images, labels = ck.data.translated_mnist(1400)
x, y = images[:400].double(), labels[:400].double().numpy()
kernel = ck.Laplace(bandwidth=10.0)
K, C = kernel(x).numpy(), 2.0

model = ck.KernelSVC(kernel, C).fit(x, y)
alpha = model.dual_coef_.cpu().numpy() * y
margin = y * model.decision_function(x).numpy()

# %% [markdown]
# How do we know that the solver is right? No allowed $\alpha$ can score more in the dual than any
# allowed $w$, $b$ and $\xi$ cost in the primal. So if the two values meet, both are optimal.
#
# (check-svm-dual)=
# The solver stops when the margins are right to $10^{-4}$, so each example may add about
# $10^{-4} C$ to the gap.


# %%
def cost(fitted, c):
    """c‖w‖² + CΣξ, with the least slacks that the constraints allow."""
    signed = fitted.dual_coef_.cpu().numpy()
    slack = np.maximum(0, 1 - y * fitted.decision_function(x).numpy())
    return c * signed @ K @ signed + C * slack.sum()


tolerance = 2e-4
primal = cost(model, c=0.5)
dual = alpha.sum() - (alpha * y) @ K @ (alpha * y) / 2

# Eqs. 4.8 to 4.10, and then the gap.
assert abs(alpha @ y) < 1e-9 and alpha.min() >= 0 and alpha.max() <= C
assert np.allclose(y * margin, K @ (alpha * y) + float(model.intercept_))
assert 0 <= primal - dual < len(x) * C * tolerance

# By eq. 4.5 as printed, another solution is better.
halved = ck.KernelSVC(kernel, C / 2).fit(x, y)
assert cost(halved, c=1) < 0.99 * cost(model, c=1)

# %% [markdown]
# The primal is {eval}`f"{primal:.2f}"` and the dual {eval}`f"{dual:.2f}"`. The printed eq. 4.5 is
# the same problem with $C/2$ for $C$, so the slip matters only if some $\alpha_i$ exceeds $C/2$.
#
# At the optimum a multiplier is zero unless its constraint is tight. That sorts the examples into
# three kinds.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Each dot is a training digit. Those with a margin above 1 have $\\alpha = 0$ and play no part in the predictor. Those with a margin below 1 have $\\alpha = C$. All the rest sit exactly on the margin.", "name": "fig-svm-margins"}}
figure, ax = plt.subplots(figsize=(5.6, 3.2))
for kind, chosen in {
    r"idle, $\alpha = 0$": alpha == 0,
    r"free, $0 < \alpha < C$": (alpha > 0) & (alpha < C),
    r"bound, $\alpha = C$": alpha == C,
}.items():
    ax.plot(margin[chosen], alpha[chosen] / C, ".", label=f"{kind}: {chosen.sum()} digits")
ax.set(xlabel=r"margin $y_i f(x_i)$", ylabel=r"$\alpha_i / C$")
ax.legend(loc="lower left")
plt.show()

# %% [markdown]
# The examples with $\alpha_i > 0$ are the *support vectors*.
#
# (check-svm-margin)=
# For every one of them the constraint holds with equality. The strict inequality of eq. 4.6 would
# rule out the optimum itself.

# %%
idle, bound = alpha == 0, alpha == C
free = ~idle & ~bound

assert idle.any() and free.any() and bound.any()
assert np.allclose(margin[free], 1, rtol=0, atol=tolerance)
assert margin[idle].min() > 1 - tolerance and margin[bound].max() < 1 + tolerance

# %% [markdown]
# The free examples also give us $b$, which the dual has lost. For each of them $f(x_i) = y_i$, so
#
# $$
# b = y_i - \sum_j \alpha_j y_j K_{ij}
# \quad\text{for any $i$ with } 0 < \alpha_i < C .
# $$ (eq-svm-intercept)
#
# (check-svm-intercept)=
# Thesis eq. 4.11 has $f(x_i)$ in place of the label, and so needs $b$ already. With the label
# put in, its condition $\alpha_i < C$ is too weak: the idle examples give wrong answers.

# %%
candidates = y - K @ (alpha * y)
intercept = float(model.intercept_)

assert np.allclose(candidates[free], intercept, rtol=0, atol=tolerance)
assert np.ptp(candidates[alpha < C]) > 1000 * tolerance  # as printed

# %% [markdown]
# ## The learning curves
#
# The thesis takes $C = 10^4$, so slack is very dear. Our other choices are those of
# {ref}`translated-mnist`, and each run uses the same training and test digits as it did there.

# %%
result = ck.studies.run("mnist-svm")
plain, averaged = result.curves.values()

largest = plain.sizes[-1]
betas = [curve.exponent(largest / 4) for curve in (plain, averaged)]
mistakes = averaged.mean[-1] * result.parameters["test_size"]

# %% [markdown]
# That was {eval}`result.parameters["repeats"]` runs on a pool of
# {eval}`result.parameters["pool"]` digits, in {eval}`f"{result.seconds:.0f}"` seconds.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Thesis Fig. 4.6, recomputed. Guessing would give 0.5. As in regression, the convolutional kernel is far ahead, and the plain one is slow to start. Dashed lines are the fits, and error bars are standard errors.", "name": "fig-svm-curves"}}
figure = ck.studies.mnist_svm.draw(result)

# %% tags=["hide-input"] mystnb={"markdown_format": "myst"}
PUBLISHED = 0.42  # the thesis's exponent, for both kernels
starts = [plain.exponent(start).window[0] for start in (100, largest / 8, largest / 4)]
heads = " | ".join(f"$\\beta$ from $p = {start}$" for start in starts)
rows = [f"| Kernel | Mistakes at $p = {largest}$ | {heads} | Thesis |", "|---" * 6 + "|"]
for name, curve in result.curves.items():
    fits = " | ".join(f"{curve.exponent(p):.2f}".replace(" ", "&nbsp;") for p in starts)
    rows.append(f"| {name} | {curve.mean[-1]:.1%} | {fits} | {PUBLISHED} |")
Markdown("\n".join(rows))

# %% [markdown]
# Each fit runs up to the largest $p$, and ± is a 95% interval for this one pool of digits.
#
# (check-svm-gain)=
# The convolutional kernel wins at every size from 100 examples up. At the largest, it makes
# {eval}`f"{plain.ratio(averaged, largest):.1f}"` times fewer mistakes.

# %%
assert all(plain.ratio(averaged, p, p).low > 1 for p in plain.sizes[plain.sizes >= 100])

# %% [markdown]
# The exponents are much less certain. The plain kernel's curve bends, so its slope depends on the
# window of the fit, which the thesis does not state. Our windows give values on both sides of the
# published 0.42. The last one, the same as we used for regression, gives
# {eval}`f"{betas[0]:.2f}"`.
#
# The convolutional kernel gets only about {eval}`f"{mistakes:.0f}"` test digits wrong in a run,
# which is little to fit a slope to. As for regression, we take the scatter of a single run as the
# yardstick for another pool of digits.
#
# (check-svm-exponents)=
# By that yardstick its exponent is compatible with 0.42, and with the plain kernel's. Over the
# widest window, both are well above the $1/d_\text{eff}$ of {ref}`digits-in-depth`, which is under
# a tenth.

# %%
assert plain.exponent(100).value < PUBLISHED < betas[0].value

scatter = [beta.stderr * len(plain.errors) ** 0.5 for beta in betas]
assert abs(betas[1].value - PUBLISHED) < 3 * scatter[1]
assert abs(betas[1].value - betas[0].value) < 3 * np.hypot(*scatter)
assert all(curve.exponent(100).low > 0.2 for curve in (plain, averaged))

# %% [markdown]
# That scatter is {eval}`f"{scatter[1]:.2f}"`, so this is a weak test. It does not contradict the
# thesis, but it confirms neither the second digit of 0.42 nor that the two exponents are equal.
#
# ## At the thesis's scale
#
# A recorded run goes on to $p = 10^4$, with a pool drawn from all 70,000 digits.
# {ref}`reproducing` gives its command.

# %%
recorded = ck.studies.recorded("mnist-svm")
full = [curve.exponent(2500) for curve in recorded.curves.values()]
wide = [curve.exponent(398) for curve in recorded.curves.values()]

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The recorded run, over the full range of thesis Fig. 4.6. The convolutional kernel keeps its lead, but the plain one is now the steeper.", "name": "fig-svm-recorded"}}
figure = ck.studies.mnist_svm.draw(recorded)

# %% [markdown]
# Its {eval}`recorded.parameters["repeats"]` runs, as many as the thesis's, all draw from one pool
# of {eval}`recorded.parameters["pool"]` digits. The exponents are {eval}`f"{full[0]:.2f}"` for the
# plain kernel and {eval}`f"{full[1]:.2f}"` for the convolutional one.
#
# (check-recorded-svm)=
# So at the far end the two exponents are not equal, on this pool. The published 0.42 lies between
# them. A fit that starts at $p = 398$ averages over the bends of both curves, and gives
# {eval}`f"{wide[0]:.2f}"` and {eval}`f"{wide[1]:.2f}"`, much as the thesis found.

# %%
assert full[0].low > full[1].high
assert full[0].value > PUBLISHED > full[1].value
assert wide[0].low < wide[1].high and wide[1].low < wide[0].high

# %% [markdown]
# ## What we have learnt
#
# - The SVM needs only the Gram matrix, so every kernel in this book can classify.
# - Its dual is as the thesis prints it. The primal needs a factor $\frac12$, and the intercept must
#   come from a free support vector.
# - Counting mistakes tells the same story as the squared error: the shift average gains a factor
#   of several. The slopes are alike on average, but neither curve is a clean power law.
#
# That ends the thesis, whose networks had one hidden layer. Part II begins with {ref}`deep-ntk`.
#
# ## Exercises
#
# **1. Does $C$ matter?** Fit the 400 digits with $C = 10^4$, and look at the largest $\alpha_i$.
# What would $C = 10^6$ change?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Nothing. No multiplier comes near C, so no example takes any slack. This is the hard-margin SVM.
hard, harder = (ck.KernelSVC(kernel, price).fit(x, y) for price in (1e4, 1e6))
print(f"largest α: {hard.dual_coef_.abs().max():.1f}")
assert hard.dual_coef_.abs().max() < 100
assert (hard.dual_coef_ - harder.dual_coef_).abs().max() < 1e-9

# %% [markdown]
# **2. Regression as a classifier.** Take the sign of `ck.KernelRidge`'s prediction. How often does
# it disagree with the SVM on new digits?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Seldom. Nearly every example is a support vector, with f = y, and that is interpolation.
new = images[400:]
by_regression = ck.KernelRidge(kernel).fit(x, y).predict(new).sign().numpy()
disagree = np.mean(by_regression != np.asarray(hard.predict(new)))
print(f"{len(hard.support_)} support vectors of {len(x)}; they disagree on {disagree:.1%}")
assert len(hard.support_) > 0.8 * len(x) and disagree < 0.05

# %% [markdown]
# **3. All ten digits.** `ck.KernelSVC` takes any labels. Train it on 500 centred digits to name
# the digit itself, with each kernel.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
pixels, names = ck.data.load_mnist()
order = ck.data.generator(0).permutation(len(pixels))
train, test = order[:500], order[500:1500]
for name, each in (("plain", kernel), ("convolutional", kernel.averaged(ck.Shifts(2)))):
    reader = ck.KernelSVC(each).fit(pixels[train] / 255, names[train])
    wrong = np.mean(reader.predict(pixels[test] / 255) != names[test])
    print(f"{name}: {wrong:.1%} wrong")
    assert wrong < 0.2  # guessing gives 0.9
