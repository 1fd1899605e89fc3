"""Audits of shap with a real tokeniser and classifier, which these tests download."""

import numpy as np
import pytest

import shapcheck

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
shap = pytest.importorskip("shap")

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="module")
def pipeline():
    return transformers.pipeline("text-classification", model=NAME, top_k=None)


def outcome(model, texts, explainer, **options):
    own = shapcheck.audit(model, texts, explainer=explainer, **options).own
    return own.status, own.cause_key


def test_changes_that_the_tokeniser_hides_from_the_model_are_no_fault(pipeline):
    def logits(texts):
        batch = pipeline.tokenizer(list(map(str, texts)), padding=True, return_tensors="pt")
        with torch.no_grad():
            return pipeline.model(**batch).logits

    texts = ["Très  BIEN\nfilm ", "unflinching!", "good", ""]
    assert outcome(logits, texts, shap.Explainer(logits, pipeline.tokenizer)) == ("passed", None)


def test_repeated_characters_and_a_dropped_end_fail(pipeline):
    texts = ["Another long 영화."]
    assert outcome(pipeline, texts, shap.Explainer(pipeline)) == ("failed", "masker-repeats-text")
    explainer = shap.Explainer(pipeline, shap.maskers.Text())
    assert outcome(pipeline, ["What a film?"], explainer) == ("failed", "masker-drops-end")


def test_a_separator_fails_only_with_a_space_after_it(pipeline):
    def is_pair(texts):
        return np.array([float("[SEP]" in text) for text in texts])

    explainer = shap.Explainer(is_pair, pipeline.tokenizer)
    assert outcome(is_pair, ["good [SEP] film"], explainer) == ("failed", "separator-with-space")
    assert outcome(is_pair, ["good [SEP]film"], explainer) == ("passed", None)


def test_a_pipeline_that_gives_only_its_top_label_gets_no_pass(pipeline):
    top = transformers.pipeline("text-classification", pipeline.model, tokenizer=pipeline.tokenizer)
    report = shapcheck.audit(top, ["good film"], explainer=shap.Explainer(top))
    assert (report.own.status, report.own.cause_key) == ("unjudged", "top-labels-only")
    assert "differ from the true values of the probabilities by up to" in report.own.reason


def test_sorted_outputs_keep_the_pipelines_order_of_labels(pipeline):
    texts, explainer = ["good film"], shap.Explainer(pipeline)
    values = explainer(texts, outputs=shap.Explanation.argsort.flip[:2])
    total = values.base_values[0] + values.values[0].sum(axis=0)
    assert values.output_names[np.argmax(total)] == "NEGATIVE"
    assert pipeline(texts)[0][0]["label"] == "POSITIVE"
    assert outcome(pipeline, texts, explainer, values=values) == ("failed", "outputs-mislabelled")
