"""Causes that belong to the explainers of texts and images, and to their maskers.

A masker hides some tokens or pixels from the model. It makes two promises: with nothing masked the
model gets the original input, and masking one player leaves the others as they were. The evidence
for a broken promise is the input that the model got.

Implementation:

`adapters.shap_maskers` reproduces that input.
"""

from shapcheck.causes.cause import Cause

# An audit replaces this with the settings of the user's own masker.
MASK_SETTINGS = 'mask_token="... "'
_WHOLE_WORDS = (
    f'Use shap.maskers.Text(r"\\s+", {MASK_SETTINGS}) as the masker. It masks whole words, and '
    "leaves their characters as they are."
)

# The input that the model gets

CHANGES_INPUT = Cause(
    "masker-changes-input",
    "With nothing masked, the model gets {received} in place of {original}. So the values add up "
    "to the wrong prediction.",
    "Return the input as it is wherever it is not masked.",
    "Use a masker that leaves the input as it is wherever it is not masked.",
)
CHANGES_OTHERS = Cause(
    "masker-changes-others",
    "Masking one player changes another: the model gets {received} in place of {original}. So the "
    "masked player gets credit that belongs to the other.",
    CHANGES_INPUT.remedy,
    CHANGES_INPUT.workaround,
)
REPEATS_TEXT = Cause(
    "masker-repeats-text",
    "The tokeniser gives several tokens for one character, and the masker writes that character "
    "once for each of them.",
    "Where the offsets of tokens overlap, write the shared characters only once.",
    _WHOLE_WORDS,
)
DROPS_END = Cause(
    "masker-drops-end",
    "The masker drops whatever follows the last token, such as the punctuation at the end.",
    "Add the rest of the text to the last token.",
    _WHOLE_WORDS,
)
CHANGES_WHITESPACE = Cause(
    "masker-changes-whitespace",
    "The masker turns each line break, tab or run of spaces into one space and strips both ends, "
    "and the model can tell the difference.",
    "Leave the whitespace of the text as it is.",
    'Clean each text with " ".join(text.split()), both to explain it and whenever the model '
    "predicts, so that the two see the same text.",
)
JOINS_NEXT_WORD = Cause(
    "mask-joins-next-word",
    "The masker drops the space after a masked token, so the mask is glued to the next word. The "
    "model reads that word differently, and the masked token gets a part of its credit.",
    "Keep the whitespace that follows a masked token.",
    f"Pass {MASK_SETTINGS} to shap.maskers.Text, and use that as the masker. The space at the end "
    "of that mask token keeps the words apart.",
)
INPAINTS_BYTES = Cause(
    "inpainting-casts-pixels",
    "Inpainting casts the whole image to uint8, also where nothing is masked. So fractions are "
    "cut off, and an image in the range from 0 to 1 turns black.",
    "Copy the pixels that are not masked from the original, and scale the image before the cast.",
    'Use a blur, such as "blur(8,8)", or a constant mask. To keep the inpainting, pass whole '
    "numbers from 0 to 255 as the images, and scale them inside the model.",
)
CASTS_MASK_VALUE = Cause(
    "mask-value-cast",
    "The masker writes the mask value into an image of whole numbers, which cuts off its "
    "fractions. So the model does not get the mask that you chose.",
    "Convert the image to a type that holds the mask value, before you mask it.",
    'Pass the images as floats, as with images.astype("float32").',
)
SKIPS_SEPARATOR = Cause(
    "separator-with-space",
    "The text has a separator token, such as [SEP], with a space after it. The masker masks it, "
    "but says that it never does, so the explainer reuses the output of another coalition.",
    "Recognise the separator by its id, both to mask and to list the invariants.",
    "Write the separator with no space after it.",
)

# Calls that give no answer, or a mislabelled one

TOO_FEW_TOKENS = Cause(
    "too-few-tokens",
    "The masker cannot build a hierarchy for a text of fewer than two tokens.",
    "Handle a text of one token, which gets the whole gap between the base and the prediction.",
    "Leave out such texts. A single token's value is the prediction minus that for the mask alone.",
)
LINEARISES_LINK = Cause(
    "link-needs-background",
    "The explainer tries to linearise its link, which takes several background rows. This masker "
    "has only one.",
    "Apply the link as it is if there is only one background row.",
    "Build the explainer with linearize_link=False.",
)
MISLABELS_OUTPUTS = Cause(
    "outputs-mislabelled",
    "The values are those of the outputs that `outputs` chose, but the Explanation names the "
    "model's outputs in their first order.",
    "Select the names of the outputs as you select their values.",
    "Pass output_names= when you build the explainer, or leave out outputs=.",
)

# Values that are not meant to be the Owen values of the model's output

UNDECLARED_OWEN = Cause(
    "owen-values-undeclared",
    "These are the Owen values of a hierarchy of the players, and not their Shapley values.",
    'Declare index="owen", or average over all orders of the players.',
)
RANDOM_ORDERS = Cause(
    "random-orders",
    "The explainer estimates the Owen values from a few random orders, so an error is expected, "
    "and a small fault could hide in it.",
    'For exact values, build it with algorithm="partition". To accept estimates, pass the audit a '
    "tolerance, such as tolerance=0.1.",
    is_convention=True,
)
OUTPUTS_REORDERED = Cause(
    "outputs-reordered",
    "Each column of values is right for some output, but the columns are not in the model's order "
    "and have no names. So the values of one class could be read as those of another.",
    "If you chose the outputs with outputs=, build the explainer with output_names=, so that its "
    "Explanation names them. If you did not, the columns are mixed up, so explain the rows again.",
    is_convention=True,
)
TOP_LABELS_ONLY = Cause(
    "top-labels-only",
    "The pipeline gives a score only for its top label, and shap takes 0 for the others. So the "
    "values explain a function that jumps to 0 when the top label changes, and no probability.",
    "Pass top_k=None to transformers.pipeline, and build the explainer again.",
    is_convention=True,
)
