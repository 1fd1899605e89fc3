"""One class or target of a model that has several."""

from dataclasses import replace
from typing import Any

from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted
from shapcheck.models.model import Model


def with_output(model: Model, output: Any) -> Model:
    """The model of a user's object that gives only this output."""
    origin, count = model.origin, model.n_outputs
    assert origin is not None
    if isinstance(output, bool) or not hasattr(output, "__index__") or output < 0:
        raise UsageError(f"output is the place of a class or target, from 0, and not {output!r}.")
    if output >= count:
        raise UsageError(
            f"This {origin.schema.model_class} has {counted(count, 'output')}, counted from 0, so "
            f"there is no output {output}. A binary booster has one output, and needs no choice."
        )
    if count == 1:
        return model
    chosen = replace(
        origin,
        predict=lambda rows: origin.predict(rows)[:, [output]],
        output=f"{origin.output}, output {output}",
        scale=lambda: (origin.link, f"{origin.meaning} (output {output})"),
        chosen_output=int(output),
        all_outputs=count,
    )
    return replace(model.one_output(output), origin=chosen)
