"""No explainer of the blind set is given a cause that is not its real fault."""

import pytest

import shapcheck
from fixtures import blind
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import plan
from shapcheck.engine.session import Session
from shapcheck.runners.targets import target_of

# Each explainer's first failing item, and the cause that was read against its source. With None,
# no listed cause is its fault.
CAUSES = {
    "close_means_constant": ("callable-near-ties-rows-values", "close-values-skipped"),
    "nan_never_varies": ("callable-nan-rows-values", "nan-taken-for-unchanged:background"),
    "buffer_has_background_dtype": ("callable-integers-values", "inputs-truncated"),
    "masks_by_multiplying": ("callable-inf-rows-values", "masked-by-multiplication"),
    "duplicates_lose_their_count": ("callable-ordinary-history", "background-deduplicated"),
    "background_cut_to_hundred": ("callable-many-background-rows-values", None),
    "mean_of_batch_means": ("callable-many-background-rows-values", "background-batch-means:32"),
    "kernel_weight_per_size": ("callable-many-way-values", None),
    "keeps_ten_features": ("callable-many-features-values", "ten-features"),
    "zero_weights_shift": ("callable-background-weights-values", None),
    "logit_clips_early": ("callable-link-values", "all-zero:values"),
    "link_path_forgets_weights": ("callable-mixed-values", "weights-ignored"),
    "stale_empty_coalition": ("callable-ordinary-history", "state"),
    "background_read_in_memory_order": ("callable-memory-order-values", None),
    "rows_sorted_by_label": ("callable-dataframes-values", None),
    "sparse_row_names_the_players": ("callable-sparse-values", None),
    "guesses_the_output_axis": ("multi_output_callable-additive-values", None),
    "two_outputs_are_complements": ("multi_output_callable-callable-outputs-values", None),
    "pairs_not_scattered_back": ("callable-one-background-row-off-diagonals", None),
    "banzhaf_pairs": ("callable-many-way-off-diagonals", "other-pair-index:banzhaf"),
    "pairs_rows_with_baselines": ("callable-ordinary-values", "batch"),
    "naive_shuffle": ("callable-bias-values", None),
    "shuffles_one_list_in_place": ("callable-noise-convergence", None),
    "donors_drawn_by_column": ("callable-ordinary-values", "background-columns-independent"),
    "last_donor_never_drawn": ("callable-additive-values", "background-row-skipped:last"),
    "donors_weighted_twice": ("callable-background-weights-values", None),
    "sizes_drawn_uniformly": ("callable-bias-values", None),
    "multilinear_grid_ends": ("callable-bias-values", None),
    "pilot_run_settles_features": ("callable-long-path-efficiency", None),
    "covers_count_rows": ("sklearn_tree-fractional-covers-values", None),
    "compares_in_double": ("sklearn_tree-near-ties-rows-values", "float32-cast-skipped"),
    "missing_goes_to_larger_child": ("sklearn_tree-nan-rows-values", None),
    "depth_capped": ("sklearn_tree-deep-tree-values", None),
    "thresholds_narrowed": ("lightgbm-near-ties-rows-values", "thresholds-rounded"),
    "zero_is_not_missing": ("lightgbm-fitted-missing-marker-values", "zero-marker-ignored"),
    "unseen_nan_takes_default": ("lightgbm-fitted-nan-values", "nan-always:left"),
    "categories_in_one_word": ("lightgbm-fitted-categories-values", None),
    "missing_category_is_zero": (
        "lightgbm-fitted-missing-categories-values",
        "missing-category-as-zero",
    ),
    "covers_are_hessians": ("lightgbm-repeated-rows-values", None),
    "ties_go_left": ("xgboost-ties-rows-values", "ties-misrouted"),
    "dart_weights_ignored": ("xgboost-fitted-dart-values", "tree-weights"),
    "classes_take_turns": ("xgboost-fitted-forest-mode-values", None),
    "missing_marker_dropped": ("xgboost-fitted-missing-marker-values", "missing-marker-ignored"),
    "best_iteration_ignored": ("xgboost-fitted-early-stopping-values", None),
    "tweedie_intercept_not_logged": ("xgboost-fitted-links-base", None),
    "sparse_made_dense": ("xgboost-sparse-values", "absent-as-zero"),
    "probability_by_rescaling": ("xgboost-fitted-probability-values", "margins-rescaled"),
    "category_codes_from_the_frame": ("lightgbm-fitted-pandas-categories-values", None),
    "sigmoid_slope_ignored": ("lightgbm-fitted-mixed-values", None),
    "infinity_is_missing": ("lightgbm-inf-rows-values", "infinities-as-missing"),
    "diagonal_from_first_class": ("lightgbm-fitted-multiclass-main-effects", None),
    "scale_ignored": ("catboost-fitted-scale-and-bias-values", "multiple:0.4"),
    "nan_is_always_lowest": ("catboost-nan-rows-values", "nan-always:left"),
    "pairs_forget_weights": ("catboost-background-weights-off-diagonals", "weights-ignored"),
    "last_chunk_starts_over": ("catboost-many-rows-values", None),
    "exponential_prior_not_halved": (
        "sklearn_boosting-fitted-binary-base",
        "wrong-base:intercept-twice",
    ),
    "categorical_columns_come_first": (
        "sklearn_hist-fitted-categories-values",
        "features-permuted",
    ),
    "classes_sorted_as_text": ("sklearn_forest-fitted-multiclass-values", None),
    "single_leaves_skipped": ("xgboost-no-split-base", "lone-leaves-dropped"),
}
NEEDS = {"rows_sorted_by_label": "pandas", "sparse_row_names_the_players": "scipy"}


@pytest.mark.parametrize("name", CAUSES)
def test_the_named_cause_is_the_real_fault(name):
    item_name, key = CAUSES[name]
    library = item_name.partition("-")[0].partition("_")[0]
    pytest.importorskip(NEEDS.get(name, "numpy") if library in ("callable", "multi") else library)
    config = RunConfig(isolate=False, cases_dir=None)
    (item,) = (
        each for each in plan(target_of(blind.WRONG[name]), config) if each.name == item_name
    )
    with Session(config) as session:
        result = session.run(item)
    assert (result.status, result.cause_key) == ("failed", key)
    failure = result.failure
    is_general = failure.unexplained is None or failure.unexplained.hazard is None
    assert key or failure.boundary or failure.needs or is_general


def test_a_skipped_constant_tree_is_not_taken_for_an_unfilled_base():
    pytest.importorskip("xgboost")
    explainer = blind.WRONG["single_leaves_skipped"]
    report = shapcheck.check(explainer, select=["no-net-effect", "base"], cases_dir=None)
    assert {each.cause_key for each in report.run.failures} in ({None}, {"lone-leaves-dropped"})
