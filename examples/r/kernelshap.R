# Connects the R package kernelshap to shapcheck. The script's argument chooses the method.
source(Sys.getenv("SHAPCHECK_R"))

call_model <- function(model, rows) model(rows)

exact <- function(method) {
  function(model, X, background, background_weights) {
    result <- method(
      model, X, background, call_model,
      bg_w = background_weights, exact = TRUE, verbose = FALSE
    )
    # With several outputs, S is a list of matrices, which shapcheck takes as it is.
    list(values = result$S, base = result$baseline)
  }
}

# The budget counts coalitions for each feature. They are drawn in two iterations of m coalitions,
# and tol = 0 keeps kernelshap from stopping early.
sampled <- function(model, X, background, background_weights, seed, budget) {
  result <- kernelshap::kernelshap(
    model, X, background, call_model,
    bg_w = background_weights, exact = FALSE, hybrid_degree = 1, verbose = FALSE,
    m = 2 * ncol(X) * ceiling(budget / 4), max_iter = 2, tol = 0, seed = seed
  )
  list(values = result$S, base = result$baseline)
}

shapcheck_serve(switch(commandArgs(TRUE),
  kernel = exact(kernelshap::kernelshap),
  permutation = exact(kernelshap::permshap),
  sampled = sampled
))
