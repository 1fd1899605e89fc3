"""Explainers of texts and images: right ones pass, and each scenario catches its mutant."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import shapcheck
from fixtures.mutants import RIGHT, WRONG
from fixtures.mutants.views import explain_segments, explain_texts, halved, of_images, of_texts
from shapcheck import adapters
from shapcheck.cases.players import Players, firsts_of
from shapcheck.cases.views import pieces_of_tokens
from shapcheck.cli import main
from shapcheck.contract import extensions
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import plan
from shapcheck.reports.bug import bug_report
from shapcheck.reports.regression import regression_test
from shapcheck.runners.targets import target_of
from shapcheck.scenarios.catalogue import VIEW_SCENARIOS, control_for

MUTANTS = {
    "sum-of-words": "words_shifted",
    "and-of-words": "words_left_out",
    "or-of-words": "words_left_out",
    "text-bias": "words_often_in_order",
    "parts-of-a-word": "first_part_takes_all",
    "text-classes": "text_classes_reversed",
    "punctuation": "punctuation_stripped",
    "white-space": "words_joined_by_spaces",
    "non-ascii": "only_ascii_kept",
    "subwords": "subwords_joined_by_spaces",
    "capitals": "text_in_small_letters",
    "repeated-words": "values_by_first_occurrence",
    "short-words": "single_letters_dropped",
    "word-boundaries": "mask_takes_the_space",
    "one-word": "one_word_gets_nothing",
    "empty-text": "empty_text_has_no_base",
    "sum-of-pixels": "image_transposed",
    "and-of-patch": "pixels_left_out",
    "or-of-patch": "pixels_left_out",
    "rule-of-colours": "superpixels_left_out",
    "image-bias": "pixels_often_in_order",
    "image-classes": "image_classes_first",
    "channels": "channels_reversed",
    "oblong-images": "image_taken_as_square",
    "pixel-ranges": "pixels_clipped",
    "image-dtypes": "masked_by_difference",
    "constant-mask": "masked_with_black",
    "array-mask": "mask_averaged",
    "fractional-mask": "mask_in_dtype_of_image",
    "blur": "blur_darkened",
    "inpainting": "inpainted_as_bytes",
}
SAME_PLAYERS = {
    "first_part_takes_all": "subwords_deleted",
    "superpixels_left_out": "superpixels_enumerated",
}


def check(explainer, *select, **options):
    options = {"cases_dir": None, "isolate": False, **options}
    return shapcheck.check(explainer, select=select, profile="quick", **options)


def failed(report):
    return [result for result in report.run.results if result.failure]


@pytest.mark.parametrize(
    "name",
    [
        *("words_enumerated", "subwords_deleted", "pixels_enumerated", "pixels_halved"),
        *("colour_pixels_halved", "given_segments_enumerated"),
    ],
)
def test_a_right_explainer_passes_every_scenario(name):
    report = check(RIGHT[name])
    assert report.passed, report
    assert not any(result.refused for result in report.run.results)


@pytest.mark.parametrize("name", ["phrases_enumerated", "superpixels_enumerated"])
def test_a_right_explainer_of_coarser_players_passes(name):
    report = check(RIGHT[name])
    assert report.passed, report


@pytest.mark.parametrize("name", ["segments_ignored", "words_in_two_orders"])
def test_wrong_credit_among_interacting_players_is_caught(name):
    assert failed(check(WRONG[name], "and-of-*", "values"))
    assert check(WRONG[name], "sum-of-*", "values").passed


@pytest.mark.parametrize("merges", [None, ((1, 3), (0, 4), (2, 5)), ((0, 2), (1, 3), (4, 5))])
def test_the_truth_for_players_equals_that_for_groups(merges):
    def model(X):
        return X[:, 0] * X[:, 1] * X[:, 3] + np.maximum(X[:, 2], X[:, 4] * X[:, 5])

    x, groups, heads = np.arange(2.0, 8), np.array([0, 1, 0, 2, 2, 3]), [0, 1, 3, 5]
    true = shapcheck.exact(model, x[None], np.ones((1, 6)), groups=groups, hierarchy=merges)
    expected = np.bincount(heads, true.values[0])
    firsts = firsts_of([7, 3, 7, 1, 1, 2])
    for known in merges, None:
        players = Players(firsts, firsts, known, dict(zip(heads, range(4), strict=True)))
        owen = merges and expected + 0.01
        found = players.true_values(lambda on: model(np.where(on, x, 1)), range(6), owen)
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("is_its_own", [True, False])
def test_owen_values_are_held_to_the_returned_hierarchy(is_its_own):
    def linkage(count):
        merges = []

        def join(players):
            if len(players) == 1:
                return players[0]
            merges.append([join(half) for half in np.array_split(players, 2)])
            return count + len(merges) - 1

        join(np.arange(count)[:: 1 if is_its_own else -1])
        return merges

    @of_texts(index="owen")
    def explainer(model, X):
        answer = explain_texts(model, X, solve=halved)
        return SimpleNamespace(**vars(answer), clustering=[linkage(len(t)) for t in answer.data])

    assert check(explainer, "and-of-words", "values").passed == is_its_own


def test_undeclared_owen_values_are_named():
    explainer = of_texts()(lambda model, X: explain_texts(model, X, solve=halved))
    (result,) = failed(check(explainer, "and-of-words", "values"))
    assert result.failure.cause_key == "owen-values-undeclared"


def whole_image(model, X, background):
    return explain_segments(model, X, background, lambda _: 0)


def repeated_in_segments(model, X, background, groups):
    values = explain_segments(model, X, background, lambda _: groups)
    return values * np.bincount(groups.ravel())[groups]


@pytest.mark.parametrize(
    ("function", "advice"), [(whole_image, "`groups`"), (repeated_in_segments, "Divide that")]
)
def test_other_conventions_of_images_are_refused_with_advice(function, advice):
    report = check(of_images()(function), "sum-of-pixels", "and-of-patch")
    assert not report.passed
    assert not failed(report)
    assert advice in " ".join(str(report).split())


def test_an_explainer_of_characters_passes_where_it_can_be_judged():
    report = check(RIGHT["characters_deleted"], "values")
    assert report.passed, report
    refused = {result.scenario for result in report.run.results if result.status == "refused"}
    assert {"and-of-words", "word-boundaries"} <= refused


def test_occlusion_passes_if_it_claims_no_interactions():
    declare = of_texts(unsupported="interacting")
    assert check(declare(WRONG["words_left_out"]), "values").passed


def test_a_right_sampler_passes():
    assert check(RIGHT["words_sampled"], "*-of-words", "non-ascii", "empty-text").passed


def test_a_sampler_that_ignores_its_budget_fails():
    one_order = of_texts(sampling=True)(
        lambda model, X, seed, budget: RIGHT["words_sampled"](model, X, seed, 1)
    )
    assert failed(check(one_order, "and-of-words", "convergence"))


@pytest.mark.parametrize("name", VIEW_SCENARIOS)
def test_a_scenario_catches_a_mutant_by_its_numbers(name):
    mutant = WRONG[MUTANTS[name]]
    faults = [result.failure.fault for result in failed(check(mutant, name, "values", "base"))]
    assert {fault.kind for fault in faults} == {"wrong"}
    if name != (control := control_for(mutant.classes[0]).name):
        assert check(mutant, control, "values", "base").passed


@pytest.mark.parametrize(
    ("scenario", "key"),
    [
        ("punctuation", "masker-changes-input:shorter"),
        ("white-space", "masker-changes-input:whitespace"),
        ("word-boundaries", "masker-changes-others"),
        ("inpainting", "inpainting-casts-pixels"),
        ("fractional-mask", "inputs-truncated"),
        ("constant-mask", "background-zeros"),
        ("one-word", None),
    ],
)
def test_the_cause_is_named(scenario, key):
    (result,) = failed(check(WRONG[MUTANTS[scenario]], scenario, "values"))
    assert result.failure.cause_key in (key, key or "all-zero:values")


def test_a_report_shows_the_sentence_and_what_the_model_got(tmp_path):
    mutant = WRONG["words_joined_by_spaces"]
    (result,) = failed(check(mutant, "white-space", "values", cases_dir=tmp_path))
    (text,), report = result.failure.case.inputs()[0], " ".join(bug_report(result).split())
    assert len(text.split(" ")) == 2
    assert f"texts {text!r}" in report
    assert f"gets {' '.join(text.split())!r} in place of {text!r}" in report
    (saved,) = tmp_path.rglob("*.json")
    assert not shapcheck.replay(saved, mutant, isolate=False).passed
    assert shapcheck.replay(saved, RIGHT["words_enumerated"], isolate=False).passed


@of_texts()
def sorts_its_texts(model, X):
    answer = explain_texts(model, X)
    X.sort(key=len)
    return answer


@of_texts()
def base_of_the_batch(model, X):
    answer = explain_texts(model, X)
    return shapcheck.Attribution([len(X) * row for row in answer.values], data=answer.data)


@pytest.mark.parametrize(
    ("mutant", "select"),
    [
        (WRONG["words_shifted"], ["sum-of-words"]),
        (WRONG["only_ascii_kept"], ["non-ascii", "values"]),
        (WRONG["values_by_first_occurrence"], ["repeated-words", "values"]),
        (WRONG["text_classes_reversed"], ["text-classes", "values"]),
        (sorts_its_texts, ["sum-of-words", "inputs-unchanged"]),
        (base_of_the_batch, ["sum-of-words", "batch"]),
        (WRONG["first_part_takes_all"], ["parts-of-a-word", "values"]),
        (WRONG["superpixels_left_out"], ["and-of-patch", "values"]),
        (WRONG["image_transposed"], ["sum-of-pixels"]),
        (WRONG["mask_in_dtype_of_image"], ["fractional-mask", "values"]),
        (WRONG["inpainted_as_bytes"], ["inpainting", "values"]),
    ],
    ids=lambda each: getattr(each, "name", None) or each[-1],
)
def test_a_regression_test_fails_until_the_explainer_is_right(mutant, select):
    right = RIGHT["words_enumerated" if "text" in mutant.classes else "pixels_halved"]
    right = RIGHT[SAME_PLAYERS.get(mutant.name, right.name)]
    results = failed(check(mutant, *select))
    assert results
    for result in results:
        names = {"__name__": "written"}
        exec(regression_test(target_of(mutant), result), names)
        (test,) = [each for name, each in names.items() if name.startswith("test_")]
        with pytest.raises(AssertionError):
            test()
        (name,) = [n for n, each in names.items() if getattr(each, "name", "") == mutant.name]
        names[name] = right.run
        test()


@pytest.mark.parametrize(
    ("tokens", "pieces"),
    [
        (["", "a ", "don", "’", "’", "t ", "a", ""], [0, 0, 1, 1, 1, 1, 2, 2]),
        (["a", " don’t", " a"], [0, 1, 2]),
        (["a", "don", "t", "a"], [0, 1, 1, 2]),
    ],
)
def test_tokens_are_matched_to_their_words(tokens, pieces):
    spans = pieces_of_tokens("a don’t a", tokens, ["a", "absent", "don’t", "a"])
    assert spans == [(at + (at > 0),) * 2 for at in pieces]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda X: np.zeros((len(X), 4)), "returned no tokens"),
        (lambda X: shapcheck.Attribution([[0]] * len(X), data=[["[CLS]"]] * len(X)), "'[CLS]'"),
        (lambda X: shapcheck.Attribution([[0]] * len(X), data=[[]] * len(X)), "0 tokens and 1"),
    ],
)
def test_tokens_that_do_not_fit_are_explained(answer, words):
    (result,) = failed(check(of_texts()(lambda X: answer(X)), "sum-of-words", "shape"))
    assert words in result.failure.fault.message


def test_values_of_another_shape_than_the_images_are_explained():
    (result,) = failed(check(of_images()(lambda X: X[:, 0, 0]), "sum-of-pixels", "shape"))
    assert "Return values of the shape of X" in result.failure.fault.message


def test_an_explainer_of_whole_sentences_is_not_accused():
    report = check(of_texts()(lambda model, X: explain_texts(model, X, ".+")), "sum-of-words")
    assert not report.passed
    assert not failed(report)


@pytest.mark.parametrize("name", ["brute_force", "words_enumerated", "pixels_halved"])
def test_only_explainers_of_texts_and_images_get_these_scenarios(name):
    items = plan(target_of(RIGHT[name]), RunConfig())
    assert {item.unit.scenario.name in VIEW_SCENARIOS for item in items} == {name != "brute_force"}


def test_other_indices_are_refused():
    with pytest.raises(shapcheck.UsageError, match="texts or images"):
        of_texts(index="banzhaf")(lambda model, X: None)


# The built-ins


@pytest.mark.parametrize(
    ("name", "library", "passes", "fails"),
    [
        ("shap.text", "shap", ["non-ascii"], ["punctuation", "white-space", "word-boundaries"]),
        ("shap.text+bert", "transformers", ["subwords"], ["non-ascii"]),
        ("shap.text+roberta", "transformers", ["subwords"], ["non-ascii", "word-boundaries"]),
        ("shap.text+gpt2", "transformers", ["word-boundaries"], ["non-ascii"]),
        ("shap.text+t5", "transformers", ["subwords"], ["short-words"]),
        ("shap.image", "shap", ["constant-mask", "array-mask"], ["fractional-mask"]),
        ("shap.image+opencv", "cv2", ["blur"], ["inpainting"]),
    ],
)
def test_the_faults_of_shap_are_found_and_written_as_tests(name, library, passes, fails):
    pytest.importorskip("shap", "0.54")
    pytest.importorskip(library)
    plain = "and-of-words" if "text" in name else "and-of-patch"
    alone = replace(adapters.get(name), ways={})
    results = check(alone, plain, *passes, *fails, "values").run.results
    statuses = {each.scenario: each.status for each in results}
    assert statuses.pop(plain, "passed") == "passed"
    assert statuses == dict.fromkeys(passes, "passed") | dict.fromkeys(fails, "failed")
    test = next(each.failure.test for each in results if each.failure)
    assert "import shapcheck" not in test
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        exec(test, {"__name__": "__main__"})


def test_ways_without_their_library_are_left_out_with_a_note(monkeypatch):
    pytest.importorskip("shap")
    find = extensions.find_spec
    monkeypatch.setattr(extensions, "find_spec", lambda n: None if n == "transformers" else find(n))
    report = check("shap.text", "subwords", "values")
    assert {result.explainer for result in report.run.results} == {"shap.text"}
    assert "pip install transformers" in " ".join(str(report).split())


def test_a_selection_for_tables_passes_over_these_built_ins(tmp_path, monkeypatch):
    pytest.importorskip("shap")
    monkeypatch.chdir(tmp_path)
    options = "--select ordinary --select values --profile quick --in-process"
    assert main(f"run shap.text shap.image shap.additive {options}".split()) == 0
