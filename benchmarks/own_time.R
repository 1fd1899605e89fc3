# Serves the sampler of examples/r/kernelshap.R, and logs the CPU seconds of each of its calls to
# the file $OWN_TIME. The time in which it sends rows to the model and reads the answer is left out.
source(Sys.getenv("SHAPCHECK_R"))
example <- list2env(list(source = function(...) NULL, shapcheck_serve = function(...) NULL))
sys.source("../examples/r/kernelshap.R", example)
log <- file(Sys.getenv("OWN_TIME"), "a")
cpu <- function() sum(proc.time()[1:2])

shapcheck_serve(function(model, X, background, background_weights, seed, budget) {
  start <- cpu()
  untimed <- function(rows) {
    force(rows)
    before <- cpu()
    on.exit(start <<- start + cpu() - before)
    model(rows)
  }
  on.exit({
    writeLines(sprintf("%f", cpu() - start), log)
    flush(log)
  })
  example$sampled(untimed, X, background, background_weights, seed, budget)
})
