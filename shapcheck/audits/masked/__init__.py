"""For a shap explainer of texts or images, the masker defines the game and the players.

So such an audit takes no background, groups, hierarchy or index, and no interactions. Each row gets
these checks:

- With nothing masked, the model must get the row as it is. Masking one player must leave the others
  as they were. A difference counts only if it changes the model's output.
- The base must be the output with everything masked, and the values must add up to the prediction.
- The values must be the Owen values of the masker's hierarchy, if `time_limit` allows for those.

docs/guides/text-and-images.md has the limits.

Implementation:

`game` poses one text or image as a problem. `rows` puts the rows through the engine's loop.
`running` reads the audit's arguments, and `records` has what a report keeps.
"""
