"""What an audit of a text or an image costs, beside shap's own call.

Run `python -m benchmarks.masked_audits`. It needs shap, transformers and OpenCV. The exit code is 1
if shap's values, which are right, fail an audit.
"""

import numpy as np
import shap

import shapcheck
from benchmarks.harness import finish, require, row, table, timed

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
    own, predictions = predictions, 0
    seconds, report = timed(shapcheck.audit, counting, X, explainer=explainer, runs=1)
    known = "yes" if report.audit.masked.rows[0].error is not None else "no"
    verdict = str(report).partition(":")[0]
    row(title, f"{own:,}", f"{predictions:,}", known, verdict, f"{seconds:.1f} s")
    require(verdict != "FAILED", f"{title}: right values failed.")


if __name__ == "__main__":
    table("Row", "shap's predictions", "With the audit's", "Exact values", "Verdict", "Audit")
    for count in (16, 60):
        text = " ".join(np.resize(WORDS, count))
        measure(f"{count} words", words, [text], shap.maskers.Text())
    for shape in ((8, 8, 3), (224, 224, 3)):
        image = np.random.default_rng(0).random((1, *shape), dtype=np.float32)
        measure(" × ".join(map(str, shape)), halves, image, shap.maskers.Image(0, shape))
    finish()
