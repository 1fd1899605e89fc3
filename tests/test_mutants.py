"""Every check, scenario and diagnosis earns its place on a mutant, and right explainers pass."""

import pytest

import shapcheck
from fixtures.mutants import RIGHT, WRONG
from shapcheck.checks import CHECKS, Fault
from shapcheck.contract import kinds
from shapcheck.engine.config import RunConfig
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.plan import plan
from shapcheck.engine.session import Session
from shapcheck.runners.targets import target_of
from shapcheck.scenarios import SCENARIOS
from shapcheck.scenarios.catalogue import NETWORK_SCENARIOS, VIEW_SCENARIOS

# A scenario, and a mutant that fails the check there.
BY_CHECK = {
    "runs": ("small-shapes", "crashes_on_one_feature"),
    "shape": ("small-shapes", "squeezed"),
    "values": ("ordinary", "forward_and_back"),
    "base": ("ordinary", "base_from_rows"),
    "efficiency": ("ordinary", "banzhaf"),
    "symmetry": ("symmetric", "one_order"),
    "unused": ("symmetric", "banzhaf_made_to_add_up"),
    "linearity": ("ordinary", "background_median_output"),
    "matrix-shape": ("ordinary", "matrix_with_a_bias_column"),
    "off-diagonals": ("ordinary", "banzhaf_pairs"),
    "matrix-symmetry": ("ordinary", "upper_triangle"),
    "row-sums": ("ordinary", "values_on_the_diagonal"),
    "matrix-total": ("ordinary", "empty_diagonal"),
    "main-effects": ("ordinary", "solo_effects_on_the_diagonal"),
    "marginal-effects": ("and", "whole_pairs"),
    "least-squares": ("linear-product", "values_on_the_diagonal"),
    "effect-signs": ("and", "empty_diagonal"),
    "interaction-signs": ("or", "pairs_without_sign"),
    "magnification": ("and", "solo_effects"),
    "structure": ("noisy", "no_pairs"),
    "inputs-unchanged": ("ordinary", "shuffles_background_in_place"),
    "batch": ("ordinary", "rows_join_the_background"),
    "repeatable": ("ordinary", "seed_zero_ignored"),
    "history": ("ordinary", "output_buffer_reused"),
    "caches": ("near-repeats", "background_cached_by_column_sums"),
    "convergence": ("noise", "one_repeated_order"),
}

# A mutant that is right on ordinary cases, so that only the hazard can expose it.
BY_HAZARD = {
    "bias": "naive_shuffle_antithetic",
    "noise": "one_subsample_per_call",
    "background-weights": "weights_ignored",
    "link": "link_ignored",
    "groups": "columns_summed_by_group",
    "hierarchy": "hierarchy_ignored",
    "correlations": "small_eigenvalues_raised",
    "fitted-probability": "model_output_ignored",
    "callable-outputs": "second_of_two_outputs_negated",
    "near-repeats": "background_cached_by_first_row",
    "one-background-row": "one_background_row_squeezed",
    "repeated-background": "background_deduplicated",
    "dependent-columns": "copied_columns_move_together",
    "constant-columns": "constant_columns_skipped",
    "row-in-background": "background_without_the_row",
    "repeated-rows": "repeated_rows_grouped",
    "small-shapes": "squeezed",
    "ties-rows": "xgboost_ties_go_left",
    "ties-background": "background_ties_go_right",
    "near-ties-rows": "float32_cast_added",
    "near-ties-background": "background_cast_skipped",
    "nan-rows": "nan_marks_absence",
    "nan-background": "background_nan_rows_dropped",
    "inf-rows": "mixed_by_multiplication",
    "inf-background": "infinite_background_zeroed",
    "zeros-rows": "zero_marks_absence",
    "zeros-background": "background_zeros_as_missing",
    "outliers-rows": "mixed_by_overshoot",
    "outliers-background": "mixed_by_difference",
    "zero-threshold": "zero_threshold_as_leaf",
    "tiny-inputs": "epsilon_skips_features",
    "huge-inputs": "inputs_clipped",
    "offset-inputs": "isclose_skips_features",
    "tiny-outputs": "small_values_zeroed",
    "huge-outputs": "outputs_clipped",
    "offset-outputs": "gains_below_a_share_of_the_output",
    "uneven-effects": "minor_values_zeroed",
    "no-net-effect": "rescaled_by_the_sum",
    "float32": "float32_read_as_float64",
    "integers": "values_in_dtype_of_rows",
    "memory-order": "assumes_c_order",
    "dataframes": "frame_columns_sorted",
    "sparse": "sparse_zeros_skipped",
    "column-dtypes": "hybrids_in_the_dtypes_of_the_background",
    "sparse-storage": "sparse_duplicates_overwritten",
    "mixed": "frames_filled_with_zeros",
    "repeated-feature": "repeated_feature_only_if_adjacent",
    "no-split": "lone_leaves_dropped",
    "equal-parts": "equal_trees_merged",
    "fractional-covers": "covers_as_integers",
    "uneven-covers": "uint16_covers",
    "several-outputs": "outputs_interleaved",
    "many-features": "top_10_features",
    "many-unused-features": "uint8_coalitions",
    "long-path": "path_holds_16",
    "many-background-rows": "background_remainder_dropped",
    "many-rows": "rows_offset_forgotten",
    "many-pairs-of-rows": "pairs_of_rows_capped",
    "deep-tree": "depth_capped_at_32",
    "many-trees": "first_100_trees",
    "many-nodes": "int8_nodes",
    "many-evaluations": "evaluations_capped",
    "huge-tree": "int16_nodes",
    "pandas-na": "na_as_zero",
    "single-row": "series_sorted_by_label",
    "native-containers": "dmatrix_negatives_as_missing",
    "column-order": "column_order_not_inverted",
    "output-types": "means_in_the_dtype_of_the_output",
    "link-certainty": "outputs_clipped_before_the_mean",
    "linear-classes": "first_intercept_for_all_classes",
    "deep-hierarchy": "hierarchy_cut_at_8_levels",
    "rare-gains": "rare_gains_trimmed",
    "settings": "tiny_weighted_games_skipped",
}

# The same for fitted models: each but the first is right on those fitted with defaults.
BY_FITTED_HAZARD = {
    "fitted-default": "isolation_depth_alone",
    "fitted-binary": "intercept_always_log_odds",
    "fitted-multiclass": "catboost_leaves_by_class",
    "fitted-multi-output": "targets_normalised_as_classes",
    "fitted-vector-leaves": "vector_leaves_read_as_scalars",
    "fitted-links": "log_link_forgotten",
    "fitted-losses": "base_from_the_roots",
    "fitted-base-score": "given_intercept_twice",
    "fitted-subsampling": "isolation_repeats_counted",
    "fitted-column-subsampling": "isolation_columns_not_mapped",
    "fitted-split-methods": "leaves_from_base_weights",
    "fitted-growth": "left_child_is_the_next_node",
    "fitted-regularisation": "base_as_mean_target",
    "fitted-monotone": "base_from_the_first_tree",
    "fitted-ties": "catboost_ties_go_right",
    "fitted-decimals": "catboost_cast_skipped",
    "fitted-epoch-seconds": "isolation_cast_skipped",
    "fitted-nan": "catboost_nan_mode_ignored",
    "fitted-dataframes": "named_columns_sorted",
    "fitted-idle-category": "categorical_columns_not_moved",
    "fitted-pandas-categories": "pandas_codes_not_recoded",
    "fitted-constants": "trees_without_a_split_skipped",
    "fitted-empty-leaves": "empty_leaves_given_a_row",
    "fitted-noisy": "tree_pairs_without_sign",
    "fitted-weights": "sample_weights_ignored",
    "fitted-dart": "dart_weights_ignored",
    "fitted-forest-mode": "lightgbm_forest_summed",
    "fitted-early-stopping": "early_stopping_ignored",
    "fitted-pruning": "pruned_leaves_in_the_base",
    "fitted-unseen-nan": "missing_type_none_ignored",
    "fitted-missing-marker": "zero_as_missing_ignored",
    "fitted-sparse": "sparse_absent_as_zero",
    "fitted-categories": "category_zero_lost",
    "fitted-large-categories": "categories_in_one_word",
    "fitted-unseen-categories": "negative_categories_clipped",
    "fitted-missing-categories": "categorical_nan_as_zero",
    "fitted-fractional-categories": "categories_rounded",
    "fitted-class-labels": "classes_sorted_as_text",
    "fitted-step-sizes": "leaves_clipped_again",
    "fitted-deep-trees": "fitted_depth_capped_at_6",
    "fitted-trained-further": "rounds_from_the_options",
    "fitted-scale-and-bias": "catboost_scale_ignored",
    "fitted-reloaded": "objective_from_the_options",
    "fitted-inf": "infinite_thresholds_made_finite",
    "fitted-many-features": "classifier_features_in_five_bits",
    "fitted-many-trees": "classifier_stops_at_100_trees",
    "fitted-mixed": "dart_weights_by_round",
    "fitted-linear-parts": "linear_leaves_as_constants",
    "fitted-settings": "softmax_for_one_against_all",
}

BY_OTHER_CHECKS = {"fitted-noisy": ["structure"], "fitted-linear-parts": ["efficiency"]}

# A mutant that no hazard exposes alone, and the hazards that its failure must name.
BY_MIXTURE = {
    "frames_filled_with_zeros": ("mixed", {"nan", "dataframes"}),
    "long_backgrounds_read_in_c_order": ("mixed", {"many-background-rows", "memory-order"}),
    "dart_weights_by_round": ("fitted-mixed", {"fitted-dart", "fitted-multiclass"}),
}

# Variants of a hazard that its own mutant above does not need.
BY_VARIANT = {
    "sparse_indices_taken_as_sorted": "sparse-storage",
    "stored_zeros_as_missing": "sparse-storage",
    "hybrids_joined_by_index": "dataframes",
    "nullable_columns_dropped": "column-dtypes",
    "f_names_as_positions": "fitted-dataframes",
    "padded_classes_kept": "fitted-multi-output",
    "classifier_infinity_as_nan": "inf-rows",
    "only_the_marker_is_missing": "fitted-missing-marker",
    "best_iteration_though_unused": "fitted-early-stopping",
    "empty_leaves_taken_for_zero": "fitted-empty-leaves",
}

# For a mutant: where it fails, and the key of the cause that must be named.
CAUSES = {
    "banzhaf": ("ordinary", "other-rule:banzhaf"),
    "banzhaf_made_to_add_up": ("ordinary", "other-rule-shifted:banzhaf"),
    "banzhaf_rescaled": ("ordinary", "other-rule-rescaled:banzhaf"),
    "leave_one_out": ("ordinary", "other-rule:leave-one-out"),
    "solo_effects": ("ordinary", "other-rule:alone"),
    "one_order": ("ordinary", "other-rule:forwards"),
    "one_order_backwards": ("ordinary", "other-rule:backwards"),
    "forward_and_back": ("ordinary", "other-rule:two-orders"),
    "saabas": ("ordinary", "saabas"),
    "background_ignored": ("ordinary", "background-ignored"),
    "background_first_row": ("ordinary", "background-first-rows:1"),
    "background_first_100": ("many-background-rows", "background-first-rows:100"),
    "background_last_64": ("many-background-rows", "background-last-rows:64"),
    "background_header_skipped": ("ordinary", "background-row-skipped:first"),
    "background_sample_128": ("many-background-rows", "background-subsampled"),
    "background_sampled_as_in_shap": ("many-background-rows", "background-sampled-by-shap"),
    "mean_of_batch_means": ("many-background-rows", "background-batch-means:64"),
    "background_mean": ("ordinary", "background-averaged:mean"),
    "background_median": ("ordinary", "background-averaged:median"),
    "background_zeros": ("ordinary", "background-zeros"),
    "background_deduplicated": ("repeated-background", "background-deduplicated"),
    "background_as_a_grid": ("ordinary", "background-columns-independent"),
    "background_summed": ("ordinary", "background-summed"),
    "base_from_rows": ("ordinary", "background-is-rows"),
    "base_zero": ("ordinary", "all-zero:base"),
    "base_is_prediction": ("ordinary", "wrong-base:prediction"),
    "intercept_forgotten": ("ordinary", "wrong-base:no-intercept"),
    "intercept_twice": ("ordinary", "wrong-base:intercept-twice"),
    "intercept_as_base": ("ordinary", "wrong-base:intercept-alone"),
    "features_reversed": ("ordinary", "features-reversed"),
    "features_shifted": ("ordinary", "features-shifted"),
    "rows_reversed": ("ordinary", "rows-reversed"),
    "first_row_for_all": ("ordinary", "first-row-repeated"),
    "binary_classes_swapped": ("several-outputs", "outputs-reversed"),
    "first_output_for_all": ("several-outputs", "one-output-repeated"),
    "explains_probability": ("ordinary", "other-scale:logistic"),
    "explains_exponential": ("ordinary", "other-scale:exponential"),
    "margins_rescaled": ("ordinary", "margins-rescaled"),
    "sign_flipped": ("ordinary", "sign-flipped"),
    "in_percent": ("ordinary", "multiple:100"),
    "forest_summed": ("ordinary", "trees-summed"),
    "booster_averaged": ("ordinary", "trees-averaged"),
    "absolute_values": ("ordinary", "signs-lost"),
    "rounded_to_6_places": ("tiny-outputs", "rounded:6"),
    "minor_values_zeroed": ("uneven-effects", "small-values-zeroed"),
    "top_10_features": ("many-features", "ten-features"),
    "interactions_all_zero": ("ordinary", "all-zero:interactions"),
    "whole_pairs": ("ordinary", "whole-pairs"),
    "no_pairs": ("ordinary", "no-pairs"),
    "pairs_halved_twice": ("ordinary", "pairs-halved-twice"),
    "upper_triangle": ("ordinary", "one-triangle"),
    "banzhaf_pairs": ("ordinary", "other-pair-index:banzhaf"),
    "shapley_taylor_pairs": ("ordinary", "other-pair-index:stii"),
    "faithful_pairs": ("ordinary", "other-pair-index:fsii"),
    "pairs_at_the_empty_coalition": ("ordinary", "other-pair-index:alone"),
    "pairs_at_the_full_coalition": ("ordinary", "other-pair-index:with-all"),
    "pairs_with_weights_of_values": ("ordinary", "other-pair-index:value-weights"),
    "values_on_the_diagonal": ("ordinary", "wrong-diagonal:values"),
    "empty_diagonal": ("ordinary", "wrong-diagonal:zero"),
    "pairs_subtracted_twice": ("ordinary", "wrong-diagonal:whole-pairs"),
    "solo_effects_on_the_diagonal": ("ordinary", "wrong-diagonal:alone"),
    "sklearn_ties_go_right": ("ties-rows", "ties-misrouted"),
    "xgboost_ties_go_left": ("ties-rows", "ties-misrouted"),
    "float32_cast_skipped": ("near-ties-rows", "float32-cast-skipped"),
    "thresholds_in_float32": ("near-ties-rows", "thresholds-rounded"),
    "nan_always_left": ("nan-rows", "nan-always:left"),
    "nan_always_right": ("nan-rows", "nan-always:right"),
    "default_side_flipped": ("nan-rows", "nan-flipped"),
    "zero_as_missing_ignored": ("fitted-missing-marker", "zero-marker-ignored"),
    "category_sets_as_thresholds": ("fitted-categories", "categories-as-numbers"),
    "covers_ignored": ("ordinary", "covers-ignored"),
    "lone_leaves_dropped": ("no-split", "lone-leaves-dropped"),
    "first_100_trees": ("many-trees", "first-trees:100"),
    "inputs_cast_to_float32": ("near-ties-rows", "inputs-in-float32"),
    "nan_to_zero": ("nan-rows", "nan-as-zero"),
    "infinities_made_finite": ("inf-rows", "infinities-made-finite"),
    "rows_in_dtype_of_background": ("integers", "inputs-truncated"),
    "accumulator_not_cleared": ("ordinary", "batch"),
    "answer_cached_without_model": ("ordinary", "state"),
    "seed_ignored": ("ordinary", "state"),
    "isclose_skips_features": ("offset-inputs", "close-values-skipped"),
    "dart_weights_ignored": ("fitted-dart", "tree-weights"),
    "base_from_the_first_tree": ("fitted-monotone", "first-trees:1"),
    "mixed_by_multiplication": ("inf-rows", "masked-by-multiplication"),
    "values_in_dtype_of_rows": ("integers", "results-truncated"),
    "weights_ignored": ("background-weights", "weights-ignored"),
    "weights_not_normalised": ("background-weights", "weights-not-normalised"),
    "link_ignored": ("link", "link-ignored"),
    "link_before_the_mean": ("link", "link-before-mean"),
    "model_output_ignored": ("fitted-probability", "model-output-ignored"),
    "rescaled_without_saying_so": ("fitted-probability", "margins-rescaled"),
    "rescaled_once": ("fitted-probability", "rescaled-once"),
    "background_cached_by_first_row": ("near-repeats", "state"),
    "coin_flip_coalitions": ("bias", "other-rule:banzhaf"),
    "last_background_row_never_drawn": ("bias", "background-row-skipped:last"),
}

BOUNDARIES = {
    "background_kmeans": ("many-background-rows", "right with 50 background rows, wrong with 51"),
    "int32_bitmask": ("many-features", "right with 32 features, wrong with 33"),
    "rows_offset_forgotten": ("many-rows", "right with 128 explained rows, wrong with 129"),
    "depth_capped_at_32": (
        "deep-tree",
        "right with 32 levels of depth, wrong with 33, which makes 67 nodes",
    ),
    "first_100_trees": ("many-trees", "right with 100 trees, wrong with 101"),
}

IN_FULL = ("brute_force_float32", "lightgbm_paths", "one_row_per_order")
OF_PROBABILITIES = ("with_probabilities", "with_rescaled_probabilities")
ONLY_FITTED = ("isolation_paths", *OF_PROBABILITIES)
NEEDS = dict.fromkeys(["dataframes", "column-dtypes", "mixed"], "pandas")
NEEDS |= dict.fromkeys(["pandas-na", "single-row", "column-order"], "pandas")
NEEDS |= dict.fromkeys(["sparse", "sparse-storage"], "scipy")


def needs(explainer, select):
    """Skips the test unless the libraries of the explainer and of the scenarios are installed."""
    libraries = {library for name in explainer.classes for library in kinds.needs(name)}
    for library in libraries | {NEEDS[name] for name in select if name in NEEDS}:
        pytest.importorskip(library)
    if "fitted-vector-leaves" in select:
        pytest.importorskip("xgboost", minversion="3.2")


def assert_passes(explainer, *select, profile="default"):
    needs(explainer, select)
    report = shapcheck.check(explainer, select=select, profile=profile, cases_dir=None)
    assert report.passed, report


def planned(explainer, select):
    """A session on the default profile, and its items."""
    needs(explainer, select)
    settings = RunConfig(select=select, isolate=False, cases_dir=None)
    items = plan(target_of(explainer), settings)
    assert items, "the scenario does not apply to this explainer"
    return Session(settings), items


def is_caught(explainer, *select):
    """It stops at the first fault, and spends no time on shrinking it."""
    session, items = planned(explainer, select)
    return any(
        isinstance(verdict_of(item.check, trial, deep=item.is_deep), Fault)
        for item in items
        for trial in session.sweep(item.unit).trials(interactions=item.wants_interactions)
    )


def first_failure(explainer, *select):
    session, items = planned(explainer, select)
    return next(result.failure for result in map(session.run, items) if result.failure)


# tests/checks/test_explanations.py has the mutants of Explanations, which need shap.
@pytest.mark.parametrize("name", [name for name in CHECKS if CHECKS[name].group != "explanation"])
def test_check_catches_a_mutant(name):
    scenario, mutant = BY_CHECK[name]
    assert is_caught(WRONG[mutant], scenario, name)


# tests/scenarios/test_views.py has the mutants of texts and images.
ELSEWHERE = {*BY_FITTED_HAZARD, *NETWORK_SCENARIOS, *VIEW_SCENARIOS}


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in ELSEWHERE])
def test_scenario_catches_a_mutant(name):
    if name in BY_HAZARD:
        mutant = BY_HAZARD[name]
    elif name == "factorial":
        mutant = "never_filled"
    else:
        assert SCENARIOS[name].is_plain or name == "noisy", "a new hazard needs its own mutant"
        mutant = "sign_flipped"
    assert is_caught(WRONG[mutant], name)


@pytest.mark.parametrize("mutant", sorted(set(BY_HAZARD.values())))
def test_mutant_of_a_hazard_is_right_on_ordinary_cases(mutant):
    is_fitted = all(name.endswith("Classifier") for name in WRONG[mutant].classes)
    plain = "fitted-default" if is_fitted else "ordinary"
    assert_passes(WRONG[mutant], plain, "values", "base", profile="quick")


@pytest.mark.parametrize(("name", "mutant"), BY_FITTED_HAZARD.items())
def test_fitted_scenario_catches_a_mutant_of_its_hazard(name, mutant):
    """By its numbers: a mutant that merely raises would prove nothing."""
    checks = BY_OTHER_CHECKS.get(name, ["values", "base"])
    assert is_caught(WRONG[mutant], name, *checks)
    if name != "fitted-default":
        assert_passes(WRONG[mutant], "fitted-default", "values", "base", profile="quick")


@pytest.mark.parametrize(("mutant", "name"), BY_VARIANT.items())
def test_a_variant_of_a_hazard_catches_its_mutant(mutant, name):
    assert is_caught(WRONG[mutant], name, "values", "shape")
    plain = "ordinary" if "callable" in WRONG[mutant].classes else "fitted-default"
    assert_passes(WRONG[mutant], plain, "values", "base", profile="quick")


@pytest.mark.parametrize("mutant", BY_MIXTURE)
def test_a_mixed_failure_names_the_hazards_that_it_needs(mutant):
    name, hazards = BY_MIXTURE[mutant]
    alone = [each for each, scenario in SCENARIOS.items() if {each, scenario.hazard} & hazards]
    assert_passes(WRONG[mutant], *alone, "values", profile="quick")
    named = set(first_failure(WRONG[mutant], name, "values").case.hazards)
    # Of the hazards that bring DataFrames, or several outputs, any one will do.
    alike = {"column-dtypes": "dataframes", "fitted-multi-output": "fitted-multiclass"}
    assert {alike.get(each, each) for each in named} == hazards


@pytest.mark.parametrize("name", ["catboost_paths", "isolation_paths"])
def test_the_reader_behind_fitted_mutants_is_right_in_their_scenarios(name):
    classes = set(RIGHT[name].classes)
    scenarios = [s for s, m in BY_FITTED_HAZARD.items() if set(WRONG[m].classes) <= classes]
    assert_passes(RIGHT[name], *scenarios, "fitted-growth", "values", "base", profile="quick")


@pytest.mark.parametrize("mutant", CAUSES)
def test_cause_is_named(mutant):
    scenario, key = CAUSES[mutant]
    failure = first_failure(WRONG[mutant], scenario)
    assert failure.cause_key == key
    assert failure.remedy
    assert "{" not in failure.cause + failure.remedy


@pytest.mark.parametrize("mutant", BOUNDARIES)
def test_boundary_is_named(mutant):
    scenario, boundary = BOUNDARIES[mutant]
    assert first_failure(WRONG[mutant], scenario, "values").boundary == boundary


@pytest.mark.parametrize("name", IN_FULL)
def test_right_explainer_passes_the_default_profile(name):
    assert_passes(RIGHT[name])


@pytest.mark.parametrize("name", OF_PROBABILITIES)
def test_right_explainer_of_probabilities_passes(name):
    assert_passes(RIGHT[name], "fitted-probability", "fitted-binary", profile="quick")


OF_TABLES = [name for name, each in RIGHT.items() if each.classes[0] not in kinds.VIEWS]


@pytest.mark.parametrize("name", [n for n in OF_TABLES if n not in (*IN_FULL, *ONLY_FITTED)])
def test_right_explainer_passes_where_rounding_and_noise_are_worst(name):
    select = "ordinary", "bias", "noise", "offset-outputs", "uneven-effects"
    assert_passes(RIGHT[name], *select, profile="quick")


@pytest.mark.parametrize(
    "mutant", [name for name, each in WRONG.items() if each.function.__module__.endswith(".caches")]
)
def test_a_cache_with_a_partial_key_or_a_wrong_further_call_is_caught(mutant):
    assert is_caught(WRONG[mutant], "near-repeats", "caches", "matrix-shape")


@pytest.mark.parametrize(
    ("mutant", "select"),
    [
        ("biased_unless_it_enumerates", "bias values"),
        ("first_row_unless_it_enumerates", "bias values"),
        ("pool_of_128_orders", "noise convergence"),
        ("pool_unless_it_enumerates", "noise convergence"),
        ("last_batch_of_orders_lost", "noise convergence"),
        ("weights_ignored_when_sampling", "background-weights values"),
    ],
)
def test_a_sampler_is_caught_where_it_must_sample(mutant, select):
    assert is_caught(WRONG[mutant], *select.split())
