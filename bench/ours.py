"""Our side of each workload: the public call, with default settings."""

from bench.problem import N_FOLDS, Solution


def fit(problem, **settings):
    import fastlogreg  # late, so that peers can be calibrated against a broken checkout

    X, y = problem.native_input, problem.y
    if problem.task == "path":
        settings |= {"Cs": problem.Cs, "l1_ratio": problem.l1_ratio}
        path = fastlogreg.logistic_regression_path(X, y, **settings)
        return Solution(path.Cs, path.coefs, path.intercepts)
    if problem.task == "cv":
        model = fastlogreg.LogisticRegressionCV(Cs=problem.Cs, cv=N_FOLDS, **settings).fit(X, y)
        return Solution.of(model, model.C_)
    model = fastlogreg.LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio, **settings)
    model.fit(X, y, sample_weight=problem.sample_weight)
    if problem.task == "summary":
        model.summary(X, y)
    return Solution.of(model, problem.C)


def estimator(contender, **settings):
    """An unfitted LogisticRegression of ours or of scikit-learn."""
    if contender == "scikit-learn":
        from sklearn.linear_model import LogisticRegression
    else:
        from fastlogreg import LogisticRegression
    return LogisticRegression(**settings)
