# TreeSHAP on shapcheck's table of nodes, in both games.
#
# Each leaf is a product game. For each feature on its path, `known` says whether the row passes
# that feature's tests, and `unknown` is the share of the cover, or of one background row, that does.
source(Sys.getenv("SHAPCHECK_R"))

# Gauss-Legendre quadrature on [0, 1], which is exact up to the degree 2 * size - 1.
quadrature <- function(size) {
  k <- seq_len(size - 1)
  jacobi <- matrix(0, size, size)
  jacobi[cbind(k + 1, k)] <- k / sqrt(4 * k^2 - 1)
  found <- eigen(jacobi, symmetric = TRUE)
  list(points = (found$values + 1) / 2, weights = found$vectors[1, ]^2)
}
rules <- list()

row_products <- function(x) exp(rowSums(log(x)))

# The Shapley values of one product game for each row of `known` and `unknown`.
product_values <- function(known, unknown) {
  size <- ncol(known) %/% 2 + 1
  if (length(rules) < size) rules <<- lapply(seq_len(size), quadrature)
  total <- 0
  for (i in seq_len(size)) {
    t <- rules[[size]]$points[i]
    factors <- t * known + (1 - t) * unknown
    total <- total + rules[[size]]$weights[i] * row_products(factors) / (factors + (factors == 0))
  }
  (known - unknown) * total
}

treeshap <- function(model, X, background) {
  nodes <- as.list(model)
  rows <- rbind(X, background)
  n <- nrow(X)
  references <- max(1, nrow(background))
  values <- array(0, c(dim(X), max(nodes$output)))
  base <- numeric(max(nodes$output))

  add_leaf <- function(node, passes, shares) {
    k <- nodes$output[node]
    features <- as.integer(names(passes))
    passes <- matrix(as.double(unlist(passes, use.names = FALSE)), nrow(rows))
    unknown <- if (is.null(background)) rbind(shares) else passes[-seq_len(n), , drop = FALSE]
    base[k] <<- base[k] + nodes$value[node] * mean(row_products(unknown))
    row <- rep(seq_len(n), references)
    each <- product_values(
      passes[row, , drop = FALSE], unknown[rep(seq_len(references), each = n), , drop = FALSE]
    )
    values[, features, k] <<- values[, features, k] + nodes$value[node] * rowsum(each, row) / references
  }

  visit <- function(node, passes, shares) {
    if (is.na(nodes$feature[node])) return(add_leaf(node, passes, shares))
    x <- rows[, nodes$feature[node]]
    below <- ifelse(x <= nodes$threshold[node], nodes$left[node], nodes$right[node])
    below[is.na(x)] <- nodes$missing[node]
    # The tests of one feature count as one player.
    key <- as.character(nodes$feature[node])
    is_new <- !key %in% names(passes)
    passed <- if (is_new) TRUE else passes[[key]]
    share <- if (is_new) 1 else shares[[key]]
    for (child in c(nodes$left[node], nodes$right[node])) {
      passes[[key]] <- passed & below == child
      shares[[key]] <- share * nodes$cover[child] / nodes$cover[node]
      visit(child, passes, shares)
    }
  }

  for (root in which(!duplicated(nodes$tree))) visit(root, list(), numeric())
  list(values = values, base = base)
}

shapcheck_serve(treeshap)
