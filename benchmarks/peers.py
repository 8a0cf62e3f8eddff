"""Each peer's solvers for each objective, likeliest winner first."""

from importlib import import_module

from scipy import sparse

from benchmarks.race import TOLERANCES, Peer

_HOMES = {
    "scikit-learn": "sklearn.linear_model",
    "intelex": "sklearnex.linear_model",
    "glum": "glum",
    "skglm": "skglm",
    "celer": "celer",
}


def entrant(library, model, X, y, *, tolerance="tol", fit=None, scaled=1.0, **options):
    """`tolerance` names the option that takes it, and `scaled` puts it on that option's scale."""

    def run(value):
        own = {tolerance: value * scaled} if tolerance else {}
        made = getattr(import_module(_HOMES[library]), model)(**options, **own)
        return made.fit(X, y, **(fit or {}))

    def prepare():
        made = getattr(import_module(_HOMES[library]), model)
        if library == "skglm":
            few = slice(None, None, max(1, len(y) // 100))
            made(**options).fit(X[few][:, :50].copy(), y[few].copy())

    solver = f" `{options['solver']}`" if "solver" in options else ""
    name = f"{library} `{model}`" if model in ("Ridge", "LinearRegression") else library
    return Peer(name + solver, run, TOLERANCES if tolerance else (None,), prepare)


def glum(X, y, family, alpha, l1_ratio=0, **options):
    model = "GeneralizedLinearRegressor"
    options |= {"family": family, "alpha": alpha, "l1_ratio": l1_ratio}
    return entrant("glum", model, X, y, tolerance="gradient_tol", scaled=100, **options)


def least_squares(X, y):
    if sparse.issparse(X):
        return [entrant("scikit-learn", "LinearRegression", X, y)]
    return [
        entrant("intelex", "LinearRegression", X, y, tolerance=None),
        entrant("scikit-learn", "Ridge", X, y, tolerance=None, alpha=1e-9, solver="cholesky"),
        entrant("scikit-learn", "LinearRegression", X, y, scaled=1e-6),
        glum(X, y, "normal", 0),
    ]


def ridge(X, y, alpha):
    iterative = [
        entrant("scikit-learn", "Ridge", X, y, alpha=alpha, solver=solver)
        for solver in ("sparse_cg", "lsqr")
    ]
    if sparse.issparse(X):
        return iterative
    return [
        entrant("scikit-learn", "Ridge", X, y, tolerance=None, alpha=alpha, solver="cholesky"),
        *iterative,
        entrant("intelex", "Ridge", X, y, tolerance=None, alpha=alpha),
    ]


def lasso(X, y, alpha):
    return [
        entrant("skglm", "Lasso", X, y, alpha=alpha),
        entrant("celer", "Lasso", X, y, alpha=alpha),
        entrant("scikit-learn", "Lasso", X, y, alpha=alpha, max_iter=5000),
        *([glum(X, y, "normal", alpha, 1)] if X.shape[1] <= 5000 else []),
        *(
            [entrant("scikit-learn", "Lasso", X, y, alpha=alpha, precompute=True, max_iter=10**5)]
            if X.shape[0] > X.shape[1]
            else []
        ),
    ]


def logistic(X, y, C, l1_ratio=0):
    """liblinear penalises the intercept; a large `intercept_scaling` all but frees it."""
    is_binary, is_narrow = y.max() == 1, X.shape[1] <= 5000
    solvers = ["newton-cholesky"] * is_narrow + ["newton-cg", "lbfgs"] if not l1_ratio else []
    solvers += ["liblinear"] * int(is_binary) + ["saga"] + ["sag"] * (not l1_ratio)
    limits = {"sag": 50, "saga": 50, "lbfgs": 2000}

    def of(library, solver):
        options = {"C": C, "l1_ratio": l1_ratio, "solver": solver, "intercept_scaling": 100}
        return entrant(
            library, "LogisticRegression", X, y, max_iter=limits.get(solver, 200), **options
        )

    peers = [of("scikit-learn", solver) for solver in solvers]
    if not l1_ratio:
        peers.insert(int(is_binary and is_narrow), of("intelex", "newton-cg"))
        peers.append(of("intelex", "lbfgs"))
    alpha = 1 / (C * len(y))
    if is_binary and is_narrow:
        peers.insert(1, glum(X, y, "binomial", alpha, l1_ratio))
    if is_binary:
        options = {"alpha": alpha, "l1_ratio": l1_ratio, "max_iter": 20 + 30 * l1_ratio}
        peers.insert(
            1 if l1_ratio else len(peers),
            entrant("skglm", "SparseLogisticRegression", X, y, **options),
        )
    return peers


def poisson(X, y, alpha, **fit):
    options = {"alpha": alpha, "max_iter": 1000, "fit": fit}
    solvers = ("newton-cholesky", "lbfgs")
    return [entrant("scikit-learn", "PoissonRegressor", X, y, solver=s, **options) for s in solvers]
