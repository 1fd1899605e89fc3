"""What shapcheck and an explainer agree on: declarations, inputs, outputs and errors."""
