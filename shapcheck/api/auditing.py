"""The audit of a user's own model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapcheck.audits.options import AuditOptions
from shapcheck.audits.review.differences import TOP
from shapcheck.audits.running import run_audit
from shapcheck.audits.stored.records import Ranking
from shapcheck.contract.explainer import Precision
from shapcheck.models.model import ModelOutput, Sources
from shapcheck.reports.report import AuditReport
from shapcheck.reports.run import installed_versions
from shapcheck.trees.shapley import Progress


def audit(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    explainer: Any = None,
    values: Any = None,
    base: Any = None,
    key: Any = None,
    top: int = TOP,
    reasons: Ranking = "size",
    output: int | None = None,
    model_output: ModelOutput = "raw",
    link: str | None = None,
    groups: Any = None,
    hierarchy: Any = None,
    sources: Sources | None = None,
    layer: Any = None,
    layer_input: bool = False,
    background_weights: Any = None,
    offset: Any = None,
    index: str | None = None,
    order: int | None = None,
    precision: Precision | None = None,
    decimals: int | None = None,
    tolerance: float | None = None,
    search: bool = True,
    include: str | Sequence[str] = (),
    interactions: bool = False,
    structure: bool = False,
    seed: int = 0,
    time_limit: float = 60.0,
    sample: int | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    isolate: bool | None = None,
    timeout: float | None = None,
    memory: float | None = None,
) -> AuditReport:
    """Check an explainer on this model and these rows, or check values that were computed before.

    The values are compared with the exact ones, and each row is judged by its own size. An
    explainer must also leave its inputs alone, and give the same values in further calls on two of
    the rows. On a tree model, it is also tried on generated rows that reach the model's splits.

    A torch module's DeepLIFT values and integrated gradients are held to their own definitions.
    docs/reference/audits.md has the rules for those, and for every other part of an audit.

    Args:
        model: A tree model, a pipeline or other fitted estimator, a torch module, or a function.
            For texts, also a classifier's pipeline of transformers.
        X: The rows, as an array, a DataFrame or a sparse matrix. With an explainer object of shap
            that has a text or image masker, a list of strings or an array of images. Without such a
            masker, X can also be a tensor or a tuple of inputs, as for `exact`. Shapley values of
            those are sampled up to 1,024 features or groups. Beyond that, only the sums are judged.
        background: The background rows, from which unknown features take their values (the
            interventional game). With None, a tree model's own covers are used (the path-dependent
            game).
        explainer: The explainer to check. It can be an explainer object of shap or shapiq, a
            function of the rows alone, a declared explainer, or the name of a built-in one. An
            object's own background, output and link are used. The default is the explainer that
            `shap.Explainer` would choose. An object of captum gets the background as its baselines,
            `output` as its target, `groups` as its feature mask, and `layer_input` as
            `attribute_to_layer_input`.
        values: Stored values, to check in place of an explainer. They can be an array, a result of
            shap, shapiq or `exact`, or a table. A table can be wide or long, have lists in its
            cells, or hold only the top reasons. Values of tensors have the shape of X, with outputs
            on a last axis or in a list. For texts or images, pass the Explanation together with the
            explainer that gave it.
        base: The stored base value, for all rows or for each, or the name of its column.
        key: The column of X, or a list of them, that names each row and joins stored values to it.
        top: How many reason codes of each row are compared. Reason codes are the features with the
            strongest values. If only the top reasons are stored, their own number is used.
        reasons: How reason codes are ranked: by "size", or by the most "positive" or "negative"
            value. With a sign, only values of that sign are reasons.
        output: The one class or target to check, counted from 0. CatBoost explains only output 0 of
            an `RMSEWithUncertainty` model.
        model_output: Which output is explained. "raw" is the margin if the model has one, else
            `predict_proba`, else `predict`. "probability" is the class probabilities, and
            "response" is `predict`.
        link: With "logit", the values explain the log-odds of the mean output over the background.
        groups: A dict from a group's name to its columns. A group counts as one feature (a player),
            in the place of its first column. Or a feature mask, as for `exact`. Values are then
            `(n, groups)`, or have captum's form, in which each cell repeats its group's value.
        hierarchy: A SciPy linkage matrix over the players, as for `exact`. The values are then held
            to its Owen values. An explainer object or a shap.Explanation brings its own. If it is
            too deep to enumerate, the true values are sampled.
        sources: For a pipeline with a step that shapcheck does not know: a dict from each derived
            column to the original columns that it reads, as for `exact`.
        layer: A layer of a torch module, or its name. The values are then those of the layer's
            output, and have its shape. X and the background stay the module's inputs. Every path to
            the module's output must lead through the layer, and it must be used only once. Only
            for integrated gradients behind token ids may something go around it, such as a mask.
        layer_input: Whether the values are of that layer's input, as shap's are, and not of its
            output.
        background_weights: One weight for each background row.
        offset: The `base_margin` or `init_score` of each row of X. An explainer is not given the
            offset, and so is judged without it.
        index: The kind of values: "shapley", "banzhaf", "sii", "k-sii", "stii" or "fsii". For a
            torch module, also "deeplift" or "aumann_shapley". The default is what the explainer
            declares, or else "shapley".
        order: For an interaction index, the most features in one term. Every term is judged.
        precision: The precision in which the values were computed, "float32" or "float64". The
            default is the explainer's own, and "float32" for stored values.
        decimals: The number of decimals to which the values were rounded. Half of the last place is
            then allowed too.
        tolerance: Accept errors up to this share of each row's largest true value, as for
            estimates.
        search: Whether to try the explainer on generated rows too.
        include: The names of hazards from other packages, which add generated rows.
        interactions: Whether to check the interactions of the rows too.
        structure: Whether to report if the strongest pairs of features act as an AND, an OR or a
            sum. It reads five pairs from at most 2,000 rows, and the last of several outputs.
        seed: The seed of the generated rows, of a sampler, and of true values that are sampled.
        time_limit: The most seconds to spend on the true values of a model without a closed form.
            The limit also decides whether they are enumerated or sampled. An audit that runs out of
            time does not pass. For texts or images, the limit covers the explainer's calls too, and
            a row that was started is finished.
        sample: Judge only this many random rows. The verdict says what share of wrong rows could
            have been missed, at 95% confidence. That is about 3 / `sample`.
        n_jobs: The number of processes, as in joblib. -1 means all cores. They also share the calls
            of a built-in or declared tree explainer.
        progress: A function that is called with the work done and the total.
        isolate: Whether to call the explainer in a worker process, so that a crash is a failure. By
            default, a built-in explainer of a tree model is called there, unless joblib spreads the
            work. An object, or an explainer that gets the model as a function, cannot be isolated.
        timeout: In a worker, the seconds that one call may take. Time for its rows is added.
        memory: The megabytes that a worker may use. By default it has no limit on memory or time.

    Returns:
        A report that is true if it passed. If it is false and `failures` is empty, the verdict is
        COULD NOT JUDGE. Print it for the reason, the cause and the next step. `exact` has the true
        values, `reason_codes()` the rows whose reasons differ, and `save(path)` writes a file.

    Raises:
        UsageError: for input that cannot be read, or that the explainer does not claim.
        OracleError: if the exact values would disagree with the model's own prediction.

    Example:
        report = shapcheck.audit(model, X, background, values=export, key="id", decimals=4)
        assert report, report
    """
    found, exact, codes = run_audit(AuditOptions(**locals()))
    return AuditReport(replace(found, versions=installed_versions()), exact, codes)


def with_notes(report: AuditReport, notes: Sequence[str]) -> AuditReport:
    """Return the report with these notes before its own."""
    return replace(report, audit=replace(report.audit, notes=(*notes, *report.audit.notes)))
