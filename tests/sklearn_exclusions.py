"""Tests in scikit-learn's test_logistic.py that do not apply, by reason. `*` matches any text."""

EXCLUDED = {
    "Expects L1 to rule out the array API, where ours takes both.": ["test_tags"],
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
        "test_large_sparse_matrix[*newton-cd]",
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
        "test_C_deprecated",
        "test_Cs_deprecated",
        "test_dual_deprecated",
        "test_intercept_scaling_deprecated",
        "test_l1_ratio_None_deprecated",
        "test_liblinear_deprecated",
        "test_logisticregression_warns_with_n_jobs",
        "test_logisticregressioncv_warns_with_use_legacy_attributes",
        "test_lr_penalty_l1ratio_incompatible",
        "test_lr_scoring_warns",
        "test_penalty_deprecated",
        "test_use_legacy_attributes_deprecated",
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

EXCLUDED_BEFORE_1_8 = {
    "Fits one class against the rest, by multi_class='ovr' or liblinear, which 1.8 removed.": [
        "test_LogisticRegressionCV_GridSearchCV_elastic_net_ovr",
        "test_LogisticRegressionCV_elasticnet_attribute_shapes",
        "test_LogisticRegressionCV_no_refit[ovr*",
        "test_n_iter",
        "test_ovr_multinomial_iris",
        "test_predict_iris[clf0]",
        "test_predict_iris[clf3]",
        "test_predict_iris[clf4]",
        "test_sample_weight_not_modified[*ovr]",
    ],
    "Expects softmax for two classes under multi_class='multinomial', which 1.8 removed.": [
        "test_logistic_regression_multi_class_auto",
        "test_multinomial_binary_probabilities",
    ],
    "Expects l1_ratio to default to None, where 1.8 has 0.": [
        "test_elasticnet_l1_ratio_err_helpful[LR0]"
    ],
    "Expects a warning that liblinear ignores n_jobs.": ["test_lr_liblinear_warning"],
    "Expects a deprecation warning.": [
        "test_liblinear_multiclass_warning",
        "test_multi_class_deprecated",
    ],
}
