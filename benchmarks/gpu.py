"""Fits of data that is already on a GPU, against PyTorch on the same card.

    python -m benchmarks.gpu [words] [--rows N]

Every time is the median of warm runs, with the card idle before and after. A peer counts only if it
ends within 1e-6 of the optimum, and it is told the fewest iterations that get there.
"""

import argparse
import statistics
import time
from functools import partial

import numpy as np

GAP = 1e-6
COLUMNS = 128
_PIECE = 2**20


def timed(work, repeats=5):
    """The median milliseconds after one run to warm up, and the last result."""
    import torch

    times = []
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:]), result


def problem(n_rows, n_scores, n_columns=COLUMNS):
    """Float32 AR(1) columns of correlation 0.9, and targets as in `data.target`."""
    import torch

    torch.manual_seed(0)
    steps = torch.arange(n_columns, device="cuda")
    root = torch.linalg.cholesky(0.9 ** (steps[:, None] - steps).abs().double()).float()
    X = torch.randn(n_rows, n_columns, device="cuda")
    for piece in X.split(_PIECE):
        piece.copy_(piece @ root.T)
    scores = X @ torch.randn(n_columns, max(1, n_scores), device="cuda")
    scores /= scores.std(dim=0)
    if n_scores == 0:
        return X, 3 + scores[:, 0] + 0.5 * torch.randn(n_rows, device="cuda")
    if n_scores == 1:
        return X, (torch.rand(n_rows, device="cuda") < torch.sigmoid(2 * scores[:, 0])).long()
    return X, (2 * scores - torch.empty_like(scores).exponential_().log()).argmax(dim=1)


def objective(X, y, parameters):
    """In float64: the mean squared error, or cross-entropy with C = 1, and its gradient."""
    import torch

    own = torch.as_tensor(parameters, device="cuda").double().clone().requires_grad_()
    losses, total = torch.nn.functional, 0.0
    for rows, target in zip(X.split(_PIECE), y.split(_PIECE), strict=True):
        scores = rows.double() @ own[:, :-1].T + own[:, -1]
        if y.is_floating_point():
            loss = (scores[:, 0] - target).square().mean()
        elif len(own) == 1:
            loss = losses.binary_cross_entropy_with_logits(scores[:, 0], target.double())
        else:
            loss = losses.cross_entropy(scores, target)
        loss = loss + (not y.is_floating_point()) * own[:, :-1].square().sum() / (2 * len(X))
        (loss * len(rows) / len(X)).backward()
        total += float(loss.detach()) * len(rows) / len(X)
    return total, own.grad


def least(X, y, parameters):
    """The optimum, by preconditioned float64 steps in PyTorch until the loss stops falling."""
    import torch

    inverse = torch.linalg.inv(gram(X[: 10**6].double()))
    own = torch.as_tensor(parameters, device="cuda").double()
    return min(lbfgs(partial(objective, X, y), own, lambda g: g @ inverse, 12)[1])


def gram(X, weights=None):
    """(X, 1)ᵀ·diag(weights)·(X, 1) over the number of rows. Batches keep float32's sums short."""
    import torch

    scaled = X if weights is None else X * weights[:, None]
    batches = np.gcd(len(X), 1000), -1, X.shape[1]
    inner = (scaled.view(batches).mT @ X.view(batches)).double().sum(dim=0) / len(X)
    last = torch.ones(1, device="cuda") if weights is None else weights.mean()[None]
    edge = torch.cat((scaled.mean(dim=0), last)).double()
    return torch.cat((torch.cat((inner, edge[:-1, None]), dim=1), edge[None]))


def gradient(X, y, parameters):
    """The same objective and gradient at PyTorch's fastest: float32, and no autograd."""
    import torch

    own = parameters.float()
    scores = torch.addmm(own[:, -1:], own[:, :-1], X.T)
    if y.is_floating_point():
        slopes = scores.sub_(y).mul_(2)
    elif len(own) == 1:
        slopes = scores.sigmoid_().sub_(y)
    else:
        slopes = scores.softmax(dim=0).scatter_(0, y[None], -1.0, reduce="add")
    batches = np.gcd(len(X), 1000)
    by_batch = slopes.view(len(own), batches, -1).transpose(0, 1) @ X.view(batches, -1, X.shape[1])
    pull = by_batch.double().sum(dim=0) + (not y.is_floating_point()) * parameters[:, :-1]
    return None, torch.cat((pull, slopes.sum(dim=1, keepdim=True)), dim=1) / len(X)


def lbfgs(evaluate, parameters, precondition, n_steps):
    """Unit steps with no line search, which is the fewest passes that it can take."""
    pairs, values, last = [], [], None
    for _ in range(n_steps):
        value, slope = evaluate(parameters)
        values.append(value)
        if last is not None and ((parameters - last[0]) * (slope - last[1])).sum() > 0:
            pairs.append((parameters - last[0], slope - last[1]))
        step, shares = slope, []
        for moved, turned in reversed(pairs):
            shares.append((moved * step).sum() / (moved * turned).sum())
            step = step - shares[-1] * turned
        step = precondition(step)
        if pairs:
            moved, turned = pairs[-1]
            step = step * (moved * turned).sum() / (turned * precondition(turned)).sum()
        for (moved, turned), share in zip(pairs, reversed(shares), strict=True):
            step = step + moved * (share - (turned * step).sum() / (moved * turned).sum())
        last, parameters = (parameters, slope), parameters - step
    return parameters, values


def zeros(X, n_scores):
    return X.new_zeros((max(1, n_scores), X.shape[1] + 1)).double()


def normal_equations(X, y, _n_scores, _n_steps):
    import torch

    right = torch.cat((y @ X / len(X), y.mean()[None])).double()
    return torch.linalg.solve(gram(X), right)[None]


def newton(X, y, n_scores, n_steps):
    import torch

    parameters = zeros(X, n_scores)
    for _ in range(n_steps):
        share = torch.addmv(parameters[0, -1].float(), X, parameters[0, :-1].float()).sigmoid_()
        slopes = share - y
        pull = torch.cat((slopes @ X + parameters[0, :-1], slopes.sum()[None])) / len(X)
        parameters = parameters - torch.linalg.solve(gram(X, share * (1 - share)), pull)
    return parameters


def whitened_lbfgs(X, y, n_scores, n_steps):
    """Preconditioned with the Gram matrix of all rows, times the loss's curvature at 0."""
    import torch

    inverse = torch.linalg.inv(gram(X)) * (4 if n_scores == 1 else n_scores)
    return lbfgs(partial(gradient, X, y), zeros(X, n_scores), lambda g: g @ inverse, n_steps)[0]


def race(name, model, n_rows, n_scores, peers):
    import torch

    X, y = problem(n_rows, n_scores)
    ours, _ = timed(lambda: model.fit(X, y))
    found = np.column_stack((np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)))
    optimum = least(X, y, found)
    gap_of = lambda parameters: objective(X, y, parameters)[0] / optimum - 1  # noqa: E731
    print(f"| {name} | Downslope, {model.n_iter_} epochs | {ours:.1f} | {gap_of(found):.0e} | |")
    for peer, precision in ((peer, own) for peer in peers for own in ("highest", "high")):
        torch.set_float32_matmul_precision(precision)
        # The first count that is enough, by bisection.
        low, high = 0, {normal_equations: 1, newton: 8}.get(peer, 64)
        while high - low > 1:
            middle = (low + high) // 2
            is_enough = gap_of(peer(X, y, n_scores, middle)) <= GAP
            low, high = (low, middle) if is_enough else (middle, high)
        theirs, parameters = timed(partial(peer, X, y, n_scores, high), 3)
        gap, kind = gap_of(parameters), "float32" if precision == "highest" else "TF32"
        verdict = f"{theirs / ours:.1f}×" if gap <= GAP else "short of the optimum"
        who = f"PyTorch {peer.__name__}, {kind}, {high} steps"
        print(f"| | {who} | {theirs:.1f} | {gap:.0e} | {verdict} |")
    torch.set_float32_matmul_precision("highest")


def passes(n_rows):
    """One evaluation of the loss and gradient, from the call to the answer on the host."""
    import cupy

    from downslope.objective import Loss
    from downslope.rows import Block
    from downslope.rows.moving import rows_where_x_is

    cells = n_rows * COLUMNS
    print("| Pass | ms | TB/s |\n|---|---|---|")
    for n_columns, dtype, order, n_classes in (
        (128, "float32", "C", 2),
        (128, "float32", "C", 10),
        (128, "float32", "F", 2),
        (128, "float64", "C", 2),
        (8, "float32", "C", 2),
        (33, "float32", "C", 2),
        (1000, "float32", "C", 2),
    ):
        shape, loss = (cells // max(n_columns, 32), n_columns), Loss.logistic(n_classes)
        rng = cupy.random.default_rng(0)
        X = rng.standard_normal(shape[:: -1 if order == "F" else 1], dtype=dtype)
        X = X.T if order == "F" else X
        rows = rows_where_x_is(Block(X, target=rng.integers(0, n_classes, len(X)) * 1.0), None)
        parameters = np.random.default_rng(0).normal(size=(loss.n_scores, n_columns + 1)) / 10
        took, _ = timed(partial(rows.evaluate, loss, rows.centre, parameters), 15)
        name = f"{shape[0]:,} × {n_columns:,} {dtype}, {order} order, {n_classes} classes"
        print(f"| {name} | {took:.2f} | {X.nbytes / took / 1e9:.2f} |")
        del X, rows
        cupy.get_default_memory_pool().free_all_blocks()


def from_the_host(n_rows):
    """The same logistic fit of NumPy arrays on the CPU, and with `device="cuda"`."""
    import downslope as ds

    print("| Host data | CPU ms | GPU ms, with the move | Already there |\n|---|---|---|---|")
    for count, n_columns, n_scores in (
        (n_rows // 1000, COLUMNS, 1),
        (n_rows // 100, COLUMNS, 1),
        (n_rows // 10, COLUMNS, 1),
        (n_rows // 10, COLUMNS, 10),
        (n_rows // 100, 1000, 1),
    ):
        there = problem(count, n_scores, n_columns)
        here = [own.cpu().numpy() for own in there]
        times = [
            timed(partial(ds.LogisticRegression(device=device).fit, *data), 3)[0]
            for device, data in (("cpu", here), ("cuda", here), ("cuda", there))
        ]
        name = f"{count:,} × {n_columns:,}, {max(2, n_scores)} classes"
        print(f"| {name} | {' | '.join(f'{took:.0f}' for took in times)} |")


def minibatches(n_rows):
    import downslope as ds

    X, y = problem(n_rows // 10, 1)
    print(f"| Batch size | ms an epoch of {len(X):,} rows |\n|---|---|")
    for size in (32, 1024, 16384):
        options = {"batch_size": size, "learning_rate": 0.01, "max_iter": 2, "tol": None}
        model = ds.LogisticRegression(solver="minibatch", **options)
        print(f"| {size:,} | {timed(partial(model.fit, X, y), 1)[0] / 2:.0f} |")


def fits(n_rows):
    import downslope as ds

    print("| Problem | Solver | ms | Gap | Downslope is faster by |\n|---|---|---|---|---|")
    race("Logistic", ds.LogisticRegression(), n_rows, 1, (newton, whitened_lbfgs))
    race("Least squares", ds.LinearRegression(), n_rows, 0, (normal_equations,))
    race("Ten classes", ds.LogisticRegression(), n_rows, 10, (whitened_lbfgs,))


def main():
    import torch

    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("words", nargs="*", help="parts of the tables' names; all by default")
    parser.add_argument("--rows", type=int, default=20_000_000)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for table in (passes, fits, from_the_host, minibatches):
        if any(word in table.__name__ for word in arguments.words or [""]):
            print()
            table(arguments.rows)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
