"""The textbook solvers against the loops that people would otherwise run."""

import numpy as np

import downslope as ds
from benchmarks import data
from benchmarks.race import Outcome, Unavailable, best_time, race


def squared_error(model, X, y):
    return np.mean((X @ model.coef_ + model.intercept_ - y) ** 2)


@race("Batch descent, a million epochs on five rows, with history")
def million_epochs():
    x, y = np.array([1.0, 5, 10, 15, 20]), np.array([9.0, 25, 45, 65, 85])
    model = ds.LinearRegression(learning_rate=0.001, max_iter=10**6, tol=None, scale=False)

    def loop():
        slope = intercept = 0.0
        history = []
        for _ in range(10**5):
            errors = slope * x + intercept - y
            history.append(np.mean(errors**2))
            slope -= 0.001 * 2 * np.mean(errors * x)
            intercept -= 0.001 * 2 * np.mean(errors)

    ours = best_time(lambda: model.fit(x[:, None], y))[0]
    note = "epochs past the last digit are copied; peer: ten times 100k epochs"
    return Outcome(ours, 10 * best_time(loop, 1)[0], "a NumPy loop", note)


def five_epochs(X, y):
    from sklearn.linear_model import SGDRegressor

    ours, model = best_time(
        lambda: ds.LinearRegression(solver="sgd", max_iter=5, tol=None).fit(X, y)
    )
    theirs, peer = best_time(
        lambda: SGDRegressor(max_iter=5, tol=None, random_state=0).fit(X, y), 1
    )
    least = squared_error(ds.LinearRegression().fit(X, y), X, y)
    gaps = [squared_error(fitted, X, y) / least - 1 for fitted in (model, peer)]
    return Outcome(ours, theirs, "SGDRegressor", "gaps {:.0e} and {:.0e}".format(*gaps))


@race("Five SGD epochs, 1M × 100")
def five_epochs_tall():
    return five_epochs(*data.problem("numbers", 1_000_000, 100))


@race("Five SGD epochs, 2M × 10")
def five_epochs_narrow():
    return five_epochs(*data.problem("numbers", 2_000_000, 10))


def adam(batch_size):
    try:
        import torch
    except ImportError:
        raise Unavailable("install torch") from None
    X, y = data.problem("numbers", 100_000, 100)
    features, targets = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)

    def loop():
        layer = torch.nn.Linear(X.shape[1], 1)
        optimizer = torch.optim.Adam(layer.parameters(), lr=1e-3)
        for _ in range(2):
            for rows in torch.randperm(len(X)).split(batch_size):
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(layer(features[rows])[:, 0], targets[rows]).backward()
                optimizer.step()

    model = ds.LinearRegression(
        optimizer="adam", learning_rate=1e-3, batch_size=batch_size, max_iter=2, tol=None
    )
    ours = best_time(lambda: model.fit(X, y))[0]
    return Outcome(ours, best_time(loop, 2)[0], "a PyTorch loop", "two epochs; peer in float32")


@race("Mini-batch Adam, batch 32, 100k × 100")
def adam_32():
    return adam(32)


@race("Mini-batch Adam, batch 128, 100k × 100")
def adam_128():
    return adam(128)


@race("`partial_fit` on one row of 20 columns")
def one_row():
    from sklearn.linear_model import SGDRegressor

    X, y = data.problem("numbers", 2000, 20)
    batches = [(X[i : i + 1], y[i : i + 1]) for i in range(len(X))]

    def per_row(model):
        return best_time(lambda: [model.partial_fit(*batch) for batch in batches])[0] / len(batches)

    return Outcome(per_row(ds.LinearRegression()), per_row(SGDRegressor()), "SGDRegressor")
