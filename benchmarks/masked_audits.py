"""Measures what an audit of a text or an image costs, beside shap's own call."""

import time

import numpy as np
import shap

import shapcheck

WORDS = "a very good film that is never dull and has a fine cast".split()  # noqa: SIM905


def words(texts):
    return np.tanh([("good" in text) * ("film" in text) + text.count("dull") for text in texts])


def halves(images):
    top, bottom = (each.mean(axis=(1, 2, 3)) for each in np.array_split(images, 2, axis=1))
    return np.tanh(top * bottom)


def measure(title, model, X, masker):
    predictions = 0

    def counting(rows):
        nonlocal predictions
        predictions += len(rows)
        return model(rows)

    explainer = shap.Explainer(counting, masker)
    explainer(X, silent=True)
    own, predictions, start = predictions, 0, time.process_time()
    report = shapcheck.audit(counting, X, explainer=explainer)
    seconds, row = time.process_time() - start, report.audit.masked.rows[0]
    known = "yes" if row.error is not None else "no"
    print(f"| {title} | {own:,} | {predictions:,} | {known} | {seconds:.1f} s |")


if __name__ == "__main__":
    print("| Row | shap's predictions | The audit's, with shap's | Exact values | Audit |")
    print("|---|---|---|---|---|")
    for count in (16, 60):
        text = " ".join(np.resize(WORDS, count))
        measure(f"{count} words", words, [text], shap.maskers.Text())
    for shape in ((8, 8, 3), (224, 224, 3)):
        image = np.random.default_rng(0).random((1, *shape), dtype=np.float32)
        measure(" × ".join(map(str, shape)), halves, image, shap.maskers.Image(0, shape))
