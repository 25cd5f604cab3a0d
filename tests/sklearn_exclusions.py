"""Tests in scikit-learn's test_logistic.py that do not apply, by reason. `*` matches any text."""

EXCLUDED = {
    "The array API is not supported.": [
        "test_logistic_regression_array_api_compliance",
        "test_logistic_regression_array_api_warm_start",
    ],
    "Tests a private function or method of scikit-learn's.": [
        "test_consistency_path",
        "test_get_default_scorer",
        "test_logistic_cv_multinomial_score",
        "test_logistic_regression_path_coefs_multinomial",
        "test_logistic_regression_path_convergence_fail",
        "test_logistic_regression_path_init_coefs",
    ],
    "Expects one solver to refuse a penalty or an input that ours takes.": [
        "test_check_solver_option",
        "test_large_sparse_matrix[*liblinear*",
        "test_large_sparse_matrix[*sag*",
        "test_liblinear_with_large_values",
    ],
    "Expects one solver's wording of a warning.": [
        "test_max_iter",
        "test_newton_cholesky_fallback_to_lbfgs",
    ],
    "Expects liblinear's result to depend on the seed.": ["test_liblinear_dual_random_state"],
    "Expects liblinear to turn float32 into float64.": ["test_dtype_match[*liblinear*"],
    "Expects a warning that belongs to a deprecation.": [
        "test_l1_ratio_None_deprecated",
        "test_logisticregression_warns_with_n_jobs",
        "test_logisticregressioncv_warns_with_use_legacy_attributes",
        "test_lr_penalty_l1ratio_incompatible",
        "test_lr_scoring_warns",
        "test_penalty_deprecated",
    ],
    "Expects callbacks to be refused for liblinear.": [
        "test_logistic_regression_callback_support_warning"
    ],
    "Expects L-BFGS's iteration under max_iter=0.": [
        "test_logistic_regression_callback_support[0]"
    ],
    "Expects the result to be the last iterate, but a small fit that converges is then refined.": [
        "test_logistic_regression_callback_fitted_estimator"
    ],
}
