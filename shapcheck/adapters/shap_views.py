"""shap's explainers of texts and images, called as its examples call them.

`shap.Explainer` builds a Partition explainer for both. By default it stops after 500 evaluations,
which is a documented approximation, so these calls allow it to finish.

Nothing is downloaded. Each tokeniser is transformers' own class for its family, with a small
vocabulary that is made from the texts. As in the real vocabularies, short words are whole, long
ones are split, and characters beyond ASCII fall into several tokens or are unknown.

Each function is its own snippet, as in `shap_ways`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapcheck.contract.kinds import IMAGE, TEXT

# Tokenisers, which a snippet copies


def wordpiece_tokenizer(texts: Any) -> Any:
    import re
    import unicodedata

    import transformers

    text = unicodedata.normalize("NFD", " ".join(texts).lower())
    parts = sorted({*re.findall("[a-z]{1,4}", text), *text})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *parts, *(f"##{p}" for p in parts)]
    return transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)})


def byte_level_tokenizer(texts: Any, name: str) -> Any:
    import re

    import tokenizers
    import transformers

    text = " ".join(texts)
    letters = sorted({*re.findall("[!-~]", text)})
    words = [*re.findall("[A-Za-z]{1,4}", text), *letters]
    parts = {*tokenizers.pre_tokenizers.ByteLevel.alphabet(), *words, *(f"Ġ{w}" for w in words)}
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>", *sorted(parts)]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    tokenizer = getattr(transformers, name)(vocab=vocabulary, merges=[("Ġ", c) for c in letters])
    tokenizer.backend_tokenizer.model.ignore_merges = True
    return tokenizer


def unigram_tokenizer(texts: Any) -> Any:
    import re

    import transformers

    text = " ".join(texts)
    words = {".", *re.findall("[A-Za-z]{1,4}", text), *re.findall("[!-~]", text)}
    # T5's vocabulary has no "▁a", so that word is two tokens.
    parts = {"▁", *words, *(f"▁{word}" for word in words - {"a"})}
    tokens = ["<pad>", "</s>", "<unk>", *sorted(parts)]
    return transformers.T5Tokenizer(vocab=[(token, -1.0) for token in tokens], extra_ids=0)


# Texts


def text(shap: Any, model: Any, X: Any) -> Any:
    """`shap.Explainer` with a text masker and its default tokeniser."""
    return shap.Explainer(model, shap.maskers.Text())(X, max_evals=10**5, silent=True)


def text_bert(shap: Any, model: Any, X: Any) -> Any:
    """A WordPiece tokeniser, as of BERT and DistilBERT."""
    return shap.Explainer(model, wordpiece_tokenizer(X))(X, max_evals=10**5, silent=True)


def text_roberta(shap: Any, model: Any, X: Any) -> Any:
    """A byte-level tokeniser with a mask token, as of RoBERTa."""
    tokenizer = byte_level_tokenizer(X, "RobertaTokenizer")
    return shap.Explainer(model, tokenizer)(X, max_evals=10**5, silent=True)


def text_gpt2(shap: Any, model: Any, X: Any) -> Any:
    """A byte-level tokeniser whose tokens begin with their space, as of GPT-2."""
    tokenizer = byte_level_tokenizer(X, "GPT2Tokenizer")
    return shap.Explainer(model, tokenizer)(X, max_evals=10**5, silent=True)


def text_t5(shap: Any, model: Any, X: Any) -> Any:
    """A SentencePiece tokeniser, as of T5."""
    return shap.Explainer(model, unigram_tokenizer(X))(X, max_evals=10**5, silent=True)


def text_exact(shap: Any, model: Any, X: Any) -> Any:
    """`shap.ExactExplainer` with a text masker."""
    return shap.ExactExplainer(model, shap.maskers.Text())(X, silent=True)


# Images


def image(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """`shap.Explainer` with an image masker, whose mask is a number or an array."""
    is_constant = np.ptp(background) == 0
    masker = shap.maskers.Image(background.item(0) if is_constant else background[0], X.shape[1:])
    return shap.Explainer(model, masker)(X, max_evals=10**5, silent=True)


def image_opencv(shap: Any, model: Any, X: Any, background: Any, mask: Any) -> Any:
    """An image masker that blurs or inpaints, which takes OpenCV."""
    masker = shap.maskers.Image(mask or background[0], X.shape[1:])
    return shap.Explainer(model, masker)(X, max_evals=10**5, silent=True)


# The declarations, as in `shap_ways`. A way also lists the modules that it needs beside shap.
# With `select`, a run of "shap.*" on scenarios of tables does not miss these explainers' items.

MODES: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "text": (text, {"models": TEXT, "index": "owen", "select": TEXT}),
    "image": (image, {"models": IMAGE, "index": "owen", "select": IMAGE}),
}
WAYS: dict[str, dict[str, tuple[Callable[..., Any], list[str], dict[str, Any]]]] = {
    "text": {
        "bert": (text_bert, ["transformers"], {}),
        "roberta": (text_roberta, ["transformers"], {}),
        "gpt2": (text_gpt2, ["transformers"], {}),
        "t5": (text_t5, ["transformers"], {}),
        "exact": (text_exact, [], {"select": "*-of-words"}),
    },
    "image": {"opencv": (image_opencv, ["cv2"], {"select": ("blur", "inpainting")})},
}
