"""Audits of shap's explainers of texts and images, on small models with known values."""

import re
from functools import partial
from itertools import permutations

import numpy as np
import pytest

import shapcheck
from shapcheck import UsageError

shap = pytest.importorskip("shap")
Text, Image = shap.maskers.Text, shap.maskers.Image

TEXTS = ["a very good film", "not bad at all", "this very film is quite good indeed"]
IMAGES = np.random.default_rng(0).random((2, 4, 4, 3)).astype(np.float32)


def likes(texts):
    """A model that does not mind spaces or punctuation. Three of its words interact."""
    has = {w: np.array([w in text for text in texts]) for w in ("very", "good", "film", "bad")}
    return 0.3 + 0.5 * has["very"] * has["good"] * has["film"] - 0.1 * has["bad"]


def classes(texts):
    return np.column_stack([likes(texts), 1 - likes(texts), likes(texts) / 2])


def exact_words(texts):
    """A model that sees every character."""
    return np.array(
        [("good" in t.split()) + t.count("!") + t.count("\n") + t.count("é") for t in texts], float
    )


def patches(images):
    return (
        images[:, :2].mean(axis=(1, 2, 3)) * images[:, 2:, :1].mean(axis=(1, 2, 3))
        + images[:, 1, 1, 0]
    )


def audit(model, X, masker, audit_options=None, **options):
    explainer = shap.Explainer(model, masker, **options)
    return shapcheck.audit(model, X, explainer=explainer, **(audit_options or {}))


def outcome(report):
    return report.own.status, report.own.cause_key


PASSED = "passed", None


class Bytes:
    """A tokeniser that gives each byte of "é" a token, with the offsets of the whole character."""

    def __call__(self, text, return_offsets_mapping=True):
        spans = [m.span() for m in re.finditer(r"é|[^\sé]+", text) for _ in m[0][0].encode()]
        return {"input_ids": [7] * len(spans), "offset_mapping": spans}


class Shifting(shap.PartitionExplainer):
    """Moves credit from the first player to the last, which keeps the sum."""

    def explain_row(self, *given, **options):
        found = super().explain_row(*given, **options)
        found["values"][[0, -1]] += [-1e-4, 1e-4] if len(found["values"]) > 99 else [-0.01, 0.01]
        return found


def test_the_true_values_are_the_mean_over_the_orders_that_keep_clusters_together():
    report = audit(likes, TEXTS, Text())
    words, pairs = TEXTS[0].split(), ({0, 1}, {2, 3})
    assert Text().clustering(TEXTS[0])[:2, :2].tolist() == [[0, 1], [2, 3]]
    orders = [order for order in permutations(range(4)) if {*order[:2]} in pairs]
    expected = np.zeros(4)
    for order in orders:
        texts = [" ".join(words[j] for j in order[:size]) for size in range(5)]
        expected[list(order)] += np.diff(likes(texts)) / len(orders)
    assert outcome(report) == PASSED
    assert report.exact.values[0] == pytest.approx([*expected, 0, 0, 0])
    # "very" has 1/4, where the Shapley values give each of the three words 1/6.
    assert report.audit.masked.rows[0].distance == pytest.approx(0.5)


def test_several_outputs_a_series_and_a_link_pass():
    texts = pytest.importorskip("pandas").Series(TEXTS, index=[5, 3, 1])
    assert audit(classes, texts, Text(), output_names=["yes", "no", "half"])
    assert audit(classes, texts, Text(), {"output": 2}).exact.values.shape == (3, 7)
    report = audit(likes, texts, Text(), link=shap.links.logit, linearize_link=False)
    assert report
    assert report.exact.base[0] == pytest.approx(np.log(0.3 / 0.7))


@pytest.mark.parametrize(
    ("text", "tokenizer", "cause", "received"),
    [
        ("buy it now!!!", None, "masker-drops-end", "buy it now"),
        ("one\ntwo three", None, "masker-changes-whitespace", "one two three"),
        ("a good film", None, "mask-joins-next-word", "...good film"),
        ("a café here", Bytes(), "masker-repeats-text", "a caféé here"),
    ],
)
def test_a_masker_that_changes_the_text_fails_and_its_remedy_works(
    text, tokenizer, cause, received
):
    report = audit(exact_words, [text], Text(tokenizer))
    assert outcome(report) == ("failed", cause)
    assert repr(text) in str(report)
    assert repr(received) in str(report)
    # The same masker changes nothing that this model can see.
    assert audit(likes, [text], Text(tokenizer))
    if cause == "masker-changes-whitespace":
        assert '" ".join(text.split())' in report.own.remedy
        assert audit(exact_words, [" ".join(text.split())], Text())
    else:
        assert 'mask_token="... "' in report.own.remedy
        pattern = r"\s+" if r'r"\s+"' in report.own.remedy else None
        assert audit(exact_words, [text], Text(pattern, mask_token="... "))


def test_the_report_shows_the_values_that_a_faithful_masker_gives():
    example = audit(exact_words, ["a good film"], Text()).audit.masked.example
    assert example.given.tolist() == [0.5, 0.5, 0]
    assert example.true.tolist() == [0, 1, 0]


def test_a_glued_word_is_found_although_another_word_can_replace_it():
    def either(texts):
        return np.array([bool({"good", "fine"} & {*text.split()}) for text in texts], float)

    assert outcome(audit(either, ["a good and fine film"], Text()))[1] == "mask-joins-next-word"


def test_a_mistake_that_is_not_known_gets_no_known_cause():
    class Lowering(Text):
        def __call__(self, mask, text):
            return (np.char.lower(super().__call__(mask, text)[0]),)

    def shouts(texts):
        return np.array([float("GOOD" in text) for text in texts])

    assert outcome(audit(shouts, ["a GOOD film"], Lowering())) == ("failed", "masker-changes-input")
    assert audit(likes, ["A very good film"], Lowering())


@pytest.mark.parametrize("mask", ["", "? ", "UNK "])
@pytest.mark.parametrize("collapse", [True, False])
def test_a_right_masker_passes_on_a_model_that_reads_every_character(mask, collapse):
    def checksum(texts):
        return np.array([sum(at * ord(c) for at, c in enumerate(text)) % 97 for text in texts])

    masker = Text(r"\s+", mask_token=mask or " ", collapse_mask_token=collapse)
    assert outcome(audit(checksum, ["it's a good, good film!"], masker)) == PASSED


def test_rows_with_other_causes_are_each_named():
    report = audit(exact_words, ["a good film", "no fault here", "buy it now!!!"], Text())
    assert report.own.wrong_rows == (0, 2)
    assert outcome(report) == ("failed", "masker-drops-end")
    assert "Row 0 has another cause" in report.audit.notes[0]


def test_texts_that_shap_cannot_take_do_not_cost_the_verdict_on_others():
    report = audit(likes, ["good", "a film", ""], Text())
    assert outcome(report) == ("failed", "too-few-tokens")
    assert [row.status for row in report.audit.masked.rows] == ["wrong", "right", "wrong"]


@pytest.mark.parametrize("algorithm", ["partition", "permutation"])
def test_a_linearised_link_gives_no_answer(algorithm):
    report = audit(likes, TEXTS[:1], Text(), link=shap.links.logit, algorithm=algorithm)
    assert outcome(report) == ("failed", "link-needs-background")


@pytest.mark.parametrize("setting", [{"max_evals": 10}, {"fixed_context": 0}, {"fixed_context": 1}])
def test_an_early_stop_is_no_failure_and_the_advised_budget_is_exact(setting):
    explainer = shap.Explainer(likes, Text())
    stored = shapcheck.audit(likes, TEXTS, explainer=explainer, values=explainer(TEXTS, **setting))
    for report in (audit(likes, TEXTS, Text(), **setting), stored):
        assert outcome(report) == ("unjudged", "stopped-early")
        assert 2 in report.own.wrong_rows
        assert "max_evals=36" in report.own.reason
        assert report.audit.masked.rows[2].error > 0.1
    assert audit(likes, TEXTS, Text(), max_evals=36)


def test_a_stored_early_stop_between_words_that_cancel_is_no_failure():
    def counts(texts):
        return np.array([t.count("good") - t.count("bad") for t in texts], float)

    texts, explainer = ["good bad or so"], shap.Explainer(counts, Text())
    values = explainer(texts, max_evals=4)
    assert not values.hierarchical_values.any()
    report = shapcheck.audit(counts, texts, explainer=explainer, values=values)
    assert outcome(report) == ("unjudged", "stopped-early")


@pytest.mark.parametrize(("budget", "check"), [(500, "values"), (10, "groups")])
def test_wrong_values_that_add_up_fail_also_after_an_early_stop(budget, check):
    explainer = Shifting(likes, Text(), max_evals=budget)
    report = shapcheck.audit(likes, TEXTS[2:], explainer=explainer)
    assert (report.own.status, report.own.check) == ("failed", check)


def test_stored_values_are_judged_for_the_outputs_that_their_call_chose():
    explainer = shap.Explainer(classes, Text(), output_names=["yes", "no", "half"])

    def judged(values):
        return shapcheck.audit(classes, TEXTS, explainer=explainer, values=values)

    assert judged(explainer(TEXTS, outputs=shap.Explanation.argsort.flip[:2]))
    assert judged(explainer(TEXTS, outputs=[2]))
    values = explainer(TEXTS)
    values.values[1][[0, 1]] = values.values[1][[1, 0]]
    assert judged(values).own.wrong_rows == (1,)
    assert judged(values).failures


@pytest.mark.parametrize("columns", [[1, 0, 2], [1, 1, 2], [1, 1]])
def test_unnamed_columns_in_another_order_get_no_pass(columns):
    explainer = shap.Explainer(classes, Text())
    values = explainer(TEXTS, outputs=columns)
    report = shapcheck.audit(classes, TEXTS, explainer=explainer, values=values)
    assert outcome(report) == ("unjudged", "outputs-reordered")


def test_a_pass_says_which_outputs_unnamed_columns_are():
    explainer = shap.Explainer(classes, Text())

    def judged(outputs):
        values = explainer(TEXTS, outputs=outputs)
        return shapcheck.audit(classes, TEXTS, explainer=explainer, values=values), values

    assert "as values of the model's output 2" in str(judged([2])[0])
    report, values = judged(shap.Explanation.argsort.flip[:1])
    assert report
    assert "each row's largest outputs" in str(report)
    # One row gets the values of a class that is neither its top one nor that of the others.
    other = explainer(TEXTS, outputs=[2])
    values.values[0], values.base_values[0] = other.values[0], other.base_values[0]
    assert not shapcheck.audit(classes, TEXTS, explainer=explainer, values=values)


def test_an_object_is_held_to_the_outputs_that_it_was_built_for():
    class First(shap.PartitionExplainer):
        def explain_row(self, *given, **options):
            return super().explain_row(*given, **options | {"outputs": [0]})

    assert audit(classes, TEXTS, Text(), outputs=[1])
    assert shapcheck.audit(classes, TEXTS, explainer=First(classes, Text(), outputs=[1])).failures


def test_an_early_stop_is_recognised_in_a_subclass_and_in_a_patched_object():
    class Brief(shap.PartitionExplainer):
        def __call__(self, texts):
            return super().__call__(texts, max_evals=10)

    patched = shap.Explainer(likes, Text(), max_evals=10)
    patched.explain_row = partial(patched.explain_row)
    for explainer in (Brief(likes, Text()), patched):
        report = shapcheck.audit(likes, TEXTS, explainer=explainer)
        assert outcome(report) == ("unjudged", "stopped-early")


def test_a_sampler_is_tested_for_a_bias():
    class Even(shap.PermutationExplainer):
        def explain_row(self, *given, **options):
            found = super().explain_row(*given, **options | {"max_evals": 30})
            return found | {"values": np.full_like(found["values"], found["values"].mean())}

    report = shapcheck.audit(likes, TEXTS[:1], explainer=Even(likes, Text()))
    assert (report.own.status, report.own.check) == ("failed", "bias")
    report = audit(likes, TEXTS[2:], Text(), algorithm="permutation", max_evals=15)
    assert outcome(report) == ("unjudged", "random-orders")
    assert "showed no bias above" in report.own.reason


def test_a_model_that_differs_from_the_explainers_only_on_masked_texts_is_refused():
    def other(texts):
        return likes(texts) + np.array([0.1 * ("good" in t and "very" not in t) for t in texts])

    with pytest.raises(UsageError, match="explains another function"):
        shapcheck.audit(other, TEXTS, explainer=shap.Explainer(likes, Text()))


def test_stored_values_of_an_image_with_a_missing_pixel_pass():
    def total(images):
        return np.nansum(images, axis=(1, 2, 3))

    image, explainer = (
        np.array([[[[1.0], [np.nan]]]]),
        shap.Explainer(total, Image(0, (1, 2, 1))),
    )
    assert shapcheck.audit(total, image, explainer=explainer, values=explainer(image))


def test_outputs_under_the_wrong_names_fail():
    def named(texts):
        return classes(texts)

    named.output_names = ["yes", "no", "half"]
    explainer = shap.Explainer(named, Text())
    values = explainer(TEXTS, outputs=[1, 0, 2])
    report = shapcheck.audit(named, TEXTS, explainer=explainer, values=values)
    assert outcome(report) == ("failed", "outputs-mislabelled")
    explainer = shap.Explainer(named, Text(), output_names=named.output_names)
    assert shapcheck.audit(
        named, TEXTS, explainer=explainer, values=explainer(TEXTS, outputs=[1, 0, 2])
    )


def test_an_estimate_passes_only_within_a_tolerance():
    explainer = shap.Explainer(likes, Text(), algorithm="permutation", seed=0)
    # This makes 66 orders, of which no quarter can put a word last.
    values = explainer(TEXTS[2:], max_evals=500)

    def judged(**options):
        return shapcheck.audit(likes, TEXTS[2:], explainer=explainer, values=values, **options)

    assert outcome(judged()) == ("unjudged", "random-orders")
    error = judged().audit.masked.rows[0].error
    assert judged(tolerance=1.1 * error)
    assert judged(tolerance=0.9 * error).failures


def test_rows_beyond_the_time_limit_give_no_pass():
    report = audit(likes, TEXTS, Text(), {"time_limit": 1e-9})
    assert outcome(report) == ("unjudged", None)
    assert "2 rows left" in report.own.reason


@pytest.mark.parametrize("mask", [0.5, "blur(3,3)"])
def test_an_image_with_a_constant_mask_or_a_blur_passes(mask):
    if isinstance(mask, str):
        pytest.importorskip("cv2")
    report = audit(patches, IMAGES[:1], Image(mask, (4, 4, 3)), max_evals=2000)
    assert outcome(report) == PASSED
    assert report.exact.values.shape == (1, 4, 4, 3)


def test_inpainting_fails_on_fractions_and_not_on_whole_numbers():
    pytest.importorskip("cv2")
    masker = Image("inpaint_telea", (4, 4, 3))
    report = audit(patches, IMAGES, masker, max_evals=20)
    assert outcome(report) == ("failed", "inpainting-casts-pixels")
    assert report.to_html().count('<img src="data:image/png') == 3
    assert audit(patches, (255 * IMAGES[:1]).round(), masker, max_evals=2000)


def test_a_mask_with_fractions_fails_on_whole_numbers_if_the_model_sees_them():
    images, masker = (9 * IMAGES[:1]).astype(np.uint8), Image(4.5, (4, 4, 3))
    assert outcome(audit(patches, images, masker)) == ("failed", "mask-value-cast")
    assert audit(patches, images.astype("float32"), masker, max_evals=2000)
    assert audit(lambda x: patches(x.astype(np.uint8)), images, masker, max_evals=2000)


def test_a_large_image_is_held_to_the_groups_that_were_reached():
    image, masker = np.random.default_rng(0).random((1, 64, 64, 3)), Image(0, (64, 64, 3))
    report = audit(patches, image, masker, max_evals=40)
    assert outcome(report) == ("unjudged", "stopped-early")
    assert report.audit.masked.counts["groups"] == 1
    wrong = shapcheck.audit(patches, image, explainer=Shifting(patches, masker, max_evals=40))
    assert (wrong.own.status, wrong.own.check) == ("failed", "groups")


def test_stored_values_of_a_large_image_are_held_to_its_two_halves():
    image, explainer = (
        IMAGES[:1].repeat(16, 1).repeat(16, 2),
        shap.Explainer(patches, Image(0, (64, 64, 3))),
    )

    def judged(values):
        return shapcheck.audit(patches, image, explainer=explainer, values=values).own

    assert judged(explainer(image, max_evals=40, fixed_context=1)).cause_key == "stopped-early"
    values = explainer(image, max_evals=40)
    assert judged(values).cause_key == "stopped-early"
    values.values, values.hierarchical_values = values.values[:, ::-1], None
    assert (judged(values).status, judged(values).check) == ("failed", "groups")


def test_a_report_holds_one_failing_text_as_text_and_opens_again(tmp_path):
    texts = ["my secret film", "<img src=x> is \x1b[31m good now!"]
    report = audit(exact_words, texts, Text())
    report.save(tmp_path / "audit.json")
    loaded = shapcheck.Report.load(tmp_path / "audit.json")
    assert (loaded.to_html(), str(loaded)) == (report.to_html(), str(report))
    assert "&lt;img src=x&gt;" in report.to_html()
    assert "<img" not in report.to_html()
    assert "\x1b" not in str(report)
    assert "secret" not in report.to_json()


def test_a_page_that_passed_shows_one_row_and_the_short_report_none():
    report = audit(likes, TEXTS, Text())
    assert sum(text in report.to_html() for text in TEXTS) == 1
    assert 'class="token' in report.to_html()
    assert not any(text in str(report) for text in TEXTS)


def test_the_users_objects_do_not_change():
    explainer = shap.Explainer(likes, Text())
    before = dict(vars(explainer)), dict(vars(explainer.masker)), type(explainer.masker)
    assert shapcheck.audit(likes, TEXTS, explainer=explainer)
    assert (vars(explainer), vars(explainer.masker), type(explainer.masker)) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": "one text"}, "Pass a list or a Series of strings"),
        ({"X": ["a text", None]}, "Row 1 of X is a NoneType"),
        ({"X": []}, "X is empty"),
        ({"model": classes}, "explains another function"),
        ({"background": TEXTS}, "Leave out background"),
        ({"layer": "fc"}, "Leave out layer"),
        ({"link": "logit"}, "has the link identity"),
        ({"output": 3}, "not for output=3"),
        ({"explainer": None}, "how they are split into tokens"),
        ({"values": np.zeros((3, 4))}, "pass the Explanation"),
    ],
)
def test_bad_input_is_refused(changes, message):
    options = {"model": likes, "X": TEXTS, "explainer": shap.Explainer(likes, Text())} | changes
    with pytest.raises(UsageError, match=message):
        shapcheck.audit(**options)


def test_values_of_other_texts_and_a_random_model_are_refused():
    explainer = shap.Explainer(likes, Text())
    with pytest.raises(UsageError, match="Row 0 of the Explanation has other tokens"):
        shapcheck.audit(likes, TEXTS, explainer=explainer, values=explainer(TEXTS[::-1]))
    random = np.random.default_rng(0)
    with pytest.raises(UsageError, match="from call to call"):
        audit(lambda texts: random.random(len(texts)), TEXTS, Text())


def test_a_cluster_with_a_negative_distance_stays_whole_by_design():
    class Phrases(Text):
        def clustering(self, text):
            linkage = super().clustering(text)
            linkage[0, 2] = -1
            return linkage

    report = audit(likes, TEXTS[:1], Phrases(), max_evals=np.inf)
    assert outcome(report) == ("unjudged", "stopped-early")
    assert "a clustering without negative distances" in " ".join(str(report).split())
    assert shapcheck.audit(likes, TEXTS[:1], explainer=Shifting(likes, Phrases())).failures


def test_the_budget_may_be_infinite():
    assert outcome(audit(likes, TEXTS, Text(), max_evals=np.inf)) == PASSED


def test_a_report_of_images_opens_again(tmp_path):
    report = shapcheck.audit(patches, IMAGES, explainer=Shifting(patches, Image(0, (4, 4, 3))))
    assert report.failures
    report.save(tmp_path / "audit.json")
    loaded = shapcheck.Report.load(tmp_path / "audit.json")
    assert (loaded.to_html(), loaded.to_json()) == (report.to_html(), report.to_json())
