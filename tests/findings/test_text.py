"""Faults of shap's text masker.

Each tokeniser has a tiny vocabulary, in which the text falls apart as in the real one.
"""

import numpy as np
import pytest

from tests.findings.common import assert_close
from tests.findings.releases import fault

shap = pytest.importorskip("shap")


def tokenizer(name, **options):
    return getattr(pytest.importorskip("transformers", "5"), name)(**options)


def numbered(*tokens):
    return {token: at for at, token in enumerate(tokens)}


def byte_level(name):
    pytest.importorskip("transformers", "5")
    from tokenizers.pre_tokenizers import ByteLevel

    special = "<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"
    vocabulary = numbered(*special, *sorted(ByteLevel.alphabet()), "Ġgood", "Ġfilm")
    found = tokenizer(name, vocab=vocabulary, merges=[])
    found.backend_tokenizer.model.ignore_merges = True
    return found


def assert_adds_up(text, tokenizer=None):
    """The model gives 1 for the text itself, and 0 for any other."""
    explainer = shap.Explainer(lambda X: 1.0 * (np.array(X) == text), shap.maskers.Text(tokenizer))
    explanation = explainer([text])
    assert_close(explanation.values.sum() + explanation.base_values[0], 1)


def test_plain_text_adds_up():
    assert_adds_up("a good film")


@fault("shap")
def test_punctuation_at_the_end():
    assert_adds_up("buy it now!!!")


@fault("shap")
def test_line_break():
    assert_adds_up("good\nfilm")


@fault("shap")
@pytest.mark.parametrize("name", ["RobertaTokenizer", "GPT2Tokenizer"])
@pytest.mark.parametrize("text", ["don’t", "a 😀 film", "好电影"])
def test_character_of_several_bytes(name, text):
    assert_adds_up(text, byte_level(name))


@fault("shap")
def test_one_letter_word_in_t5():
    tokens = "<pad>", "</s>", "<unk>", "▁", ".", "a", "▁good", "▁film"
    t5 = tokenizer("T5Tokenizer", vocab=[(token, -1.0) for token in tokens], extra_ids=0)
    assert_adds_up("a good film", t5)


@fault("shap")
def test_korean_in_bert():
    special = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
    # The syllable 화 is these two letters.
    vocabulary = numbered(*special, "\u1112", "##\u116a")
    assert_adds_up("화", tokenizer("BertTokenizer", vocab=vocabulary))


@fault("shap")
@pytest.mark.parametrize("name", [None, "RobertaTokenizer"])
def test_mask_touches_the_next_word(name):
    masker = shap.maskers.Text(name and byte_level(name))
    explainer = shap.Explainer(lambda X: np.array([1.0 * ("good" in x.split()) for x in X]), masker)
    explanation = explainer(["a good film"])
    assert_close(explanation.values[0], 1.0 * (np.array(explanation.data[0]) == "good "))


@fault("shap", raises=AttributeError)
def test_exact_with_a_text_masker():
    shap.ExactExplainer(lambda X: np.ones(len(X)), shap.maskers.Text())(["a good film"])


@fault("shap", raises=ValueError)
def test_text_of_one_token():
    assert_adds_up("good")


@fault("shap", raises=IndexError)
def test_empty_text():
    assert_adds_up("")


@fault("shap")
def test_permutation_with_a_link_and_a_text_masker():
    def model(X):
        return np.array([0.2 + 0.5 * ("good" in x) for x in X])

    explainer = shap.PermutationExplainer(model, shap.maskers.Text(), link=shap.links.logit)
    with np.errstate(invalid="ignore"):
        assert np.isfinite(explainer(["a good film"]).values).all()


@fault("shap")
def test_names_of_chosen_outputs():
    def model(X):
        return np.tile([0.1, 0.9], (len(X), 1))

    model.output_names = ["rare", "usual"]
    explanation = shap.Explainer(model, shap.maskers.Text())(["a film"], outputs=[1, 0])
    assert_close(explanation.base_values[0, list(explanation.output_names).index("usual")], 0.9)


@fault("shap")
def test_separator_before_a_space():
    def model(X):
        return np.array([1.0 * ("[SEP]" in x) for x in X])

    vocabulary = numbered("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "film")
    explainer = shap.Explainer(model, tokenizer("BertTokenizer", vocab=vocabulary))
    explanation = explainer(["[SEP] good film"])
    assert_close(explanation.values[0], 1.0 * (np.array(explanation.data[0]) == "[SEP] "))
