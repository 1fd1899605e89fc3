# The R side of shapcheck's protocol (docs/reference/protocol.md). It needs the package jsonlite.
#
#   source(Sys.getenv("SHAPCHECK_R"))
#   shapcheck_serve(function(model, X, background, ...) list(values = , base = ))
#
# Everything arrives in R's own terms: a missing value is NA, and every index starts at 1.

# Refuse the current case. A refusal is neither a pass nor a failure.
shapcheck_unsupported <- function(reason) {
  # It is no error, so the explainer's own try() does not swallow it.
  stop(structure(list(message = reason), class = c("shapcheck_unsupported", "condition")))
}

# Answer shapcheck's cases with `explain`, which gets the arguments that it names.
shapcheck_serve <- local({
  version <- 1L
  always_offered <- c("model", "X", "background", "interactions", "seed", "budget")
  optional <- c(
    "background_weights", "link", "model_output", "groups", "hierarchy", "mean", "covariance"
  )
  results <- c("values", "base", "interactions", "terms")

  # Messages. The protocol's arrays are in row-major order, and R's in column-major order.

  # A sampler sends tens of thousands of messages, so each is one write, and toJSON is avoided.
  send <- function(pipe, type, fields = list(), arrays = list()) {
    listed <- more <- character()
    numbers <- raw()
    for (name in names(arrays)) {
      x <- arrays[[name]]
      shape <- sprintf("%.0f", if (is.null(dim(x))) length(x) else dim(x))
      listed <- c(listed, sprintf('{"name":"%s","shape":[%s]}', name, paste(shape, collapse = ",")))
      in_rows <- as.double(if (is.array(x)) aperm.default(x) else x)
      numbers <- c(numbers, writeBin(in_rows, raw(), endian = "little"))
    }
    for (name in names(fields)) {
      json <- jsonlite::toJSON(fields[[name]], auto_unbox = TRUE)
      more <- paste0(more, sprintf(',"%s":%s', name, json))
    }
    listed <- paste(listed, collapse = ",")
    line <- paste0('{"type":"', type, '","arrays":[', listed, "]", more, "}\n")
    writeBin(c(charToRaw(enc2utf8(line)), numbers), pipe)
    flush(pipe)
  }

  # The answers of the model repeat a few short lines, so those are parsed once.
  parsed <- new.env()
  parse_line <- function(line) {
    if (!startsWith(line, '{"type": "prediction"')) return(jsonlite::parse_json(line))
    if (is.null(parsed[[line]])) parsed[[line]] <- jsonlite::parse_json(line)
    parsed[[line]]
  }

  # It returns the message's fields and arrays in one list, and ends R if shapcheck has gone.
  receive <- function(pipe) {
    line <- readLines(pipe, n = 1L)
    if (!length(line)) quit(save = "no")
    message <- parse_line(line)
    for (each in message[["arrays"]]) {
      shape <- unlist(each[["shape"]])
      # On a blocking connection, readBin returns fewer numbers only at the end of the input.
      numbers <- readBin(pipe, "double", prod(shape), endian = "little")
      if (length(numbers) < prod(shape)) quit(save = "no")
      if (anyNA(numbers)) numbers[is.nan(numbers)] <- NA
      if (length(shape) > 1L) numbers <- aperm(array(numbers, rev(shape)))
      message[[each[["name"]]]] <- numbers
    }
    message
  }

  # Arguments

  # An optional argument with a default of its own is left to that default, as in Python.
  arguments_of <- function(explain) {
    defaults <- formals(explain)
    defaults <- defaults[names(defaults) != "..."]
    has_none <- vapply(defaults, identical, NA, quote(expr = ))
    is_asked <- vapply(defaults, is.null, NA) & names(defaults) %in% optional
    as.character(names(defaults)[has_none | is_asked | names(defaults) %in% always_offered])
  }

  # The columns have the names that shapcheck's reports give them.
  with_names <- function(rows) {
    if (!is.null(rows)) colnames(rows) <- paste0("x", seq_len(ncol(rows)) - 1L)
    rows
  }

  # R matches columns by name, so a table may have the features in another order.
  in_order <- function(table, features) {
    if (is.data.frame(table)) table <- as.matrix(table)
    if (is.matrix(table) && identical(dimnames(table)[[2L]], features)) return(table)
    is_reordered <- is.matrix(table) && length(features) && ncol(table) == length(features) &&
      setequal(colnames(table), features)
    if (is_reordered) table[, features, drop = FALSE] else table
  }

  as_numbers <- function(x, what) {
    if (!is.numeric(x) && !is.logical(x)) {
      stop(what, " must hold numbers, and not ", typeof(x), " values.", call. = FALSE)
    }
    x
  }

  function_of <- function(pipes, features) {
    process <- Sys.getpid()
    function(rows) {
      if (Sys.getpid() != process) {
        stop("The model cannot be called from a parallel worker.", call. = FALSE)
      }
      rows <- as_numbers(in_order(rows, features), "The model's rows")
      # Indexing drops a single row or a single column to a vector.
      if (is.null(dim(rows))) rows <- if (length(features) == 1L) cbind(rows) else rbind(rows)
      send(pipes$output, "predict", arrays = list(X = rows))
      reply <- receive(pipes$input)
      if (reply[["type"]] == "error") stop(reply[["message"]], call. = FALSE)
      reply[["y"]]
    }
  }

  table_of <- function(nodes, columns) {
    table <- stats::setNames(as.data.frame(nodes), unlist(columns))
    for (name in c("tree", "output", "feature", "left", "right", "missing")) {
      table[[name]] <- as.integer(ifelse(table[[name]] < 0, NA, table[[name]] + 1))
    }
    table
  }

  # Convert a SciPy linkage matrix to the `merge` matrix of stats::hclust.
  merge_of <- function(linkage) {
    pairs <- linkage[, 1:2, drop = FALSE]
    players <- nrow(pairs) + 1
    matrix(as.integer(ifelse(pairs < players, -pairs - 1, pairs - players + 1)), ncol = 2L)
  }

  given_in <- function(request, pipes) {
    for (name in c("X", "background")) request[[name]] <- with_names(request[[name]])
    if (identical(request[["model"]], "table")) {
      request[["model"]] <- table_of(request[["nodes"]], request[["columns"]])
    } else {
      request[["model"]] <- function_of(pipes, colnames(request[["X"]]))
    }
    convert <- list(
      # Arithmetic on R's integers would overflow.
      seed = as.double, budget = as.double, hierarchy = merge_of,
      groups = function(groups) lapply(groups, function(group) unlist(group) + 1L)
    )
    for (name in intersect(names(convert), names(request))) {
      request[[name]] <- convert[[name]](request[[name]])
    }
    request
  }

  # Results

  # Convert one part of a result. A list has an entry for each output, which becomes the last axis.
  array_of <- function(part, name, X) {
    if (is.list(part) && !is.data.frame(part)) {
      outputs <- lapply(part, array_of, name, X)
      shape <- unique(lapply(outputs, function(x) if (is.array(x)) dim(x) else length(x)))
      if (length(shape) != 1L) stop("The outputs of `", name, "` differ in shape.", call. = FALSE)
      return(array(unlist(outputs), c(shape[[1L]], length(outputs))))
    }
    part <- in_order(part, if (name == "values") colnames(X))
    part <- as_numbers(part, paste0("`", name, "`"))
    if (name == "values" && is.null(dim(part))) {
      # Indexing drops a single row or a single column to a vector.
      part <- if (NROW(X) == 1L) in_order(rbind(part), colnames(X)) else cbind(part)
    }
    part
  }

  result_of <- function(returned, X) {
    if (!is.list(returned) || is.data.frame(returned)) returned <- list(values = returned)
    returned <- Filter(Negate(is.null), returned)
    if (!"values" %in% names(returned) || !all(names(returned) %in% c(results, "sets"))) {
      stop(
        "Return list(values = , base = ), with any of interactions, terms and sets. Got the ",
        "names: ", toString(names(returned)), call. = FALSE
      )
    }
    parts <- returned[intersect(results, names(returned))]
    sets <- lapply(unname(returned[["sets"]]), function(set) I(set - 1L))
    list(
      type = "result",
      fields = if (length(sets)) list(sets = sets),
      arrays = Map(array_of, parts, names(parts), list(X))
    )
  }

  error_of <- function(error, calls) {
    shown <- vapply(calls, function(call) deparse(call, 500L, nlines = 1L), "")
    # The calls before the explainer and after the error belong to this file and to R.
    shown <- shown[cumsum(startsWith(shown, "explain(")) > 0]
    shown <- shown[!cumsum(grepl("^(\\.handleSimpleError|\\(function \\(error\\))", shown))]
    shown <- sub("^(.{90}).+", "\\1 ...", utils::tail(shown[-1L], 12L))
    text <- paste(conditionMessage(error), collapse = "\n")
    is_full <- grepl("cannot allocate|vector memory", text)
    list(type = "error", fields = list(
      name = if (is_full) "MemoryError" else class(error)[[1L]],
      message = iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte"),
      traceback = paste(c(if (length(shown)) "Calls, innermost last:", shown), collapse = "\n  ")
    ))
  }

  answer <- function(explain, takes, request, pipes) {
    given <- given_in(request, pipes)
    scope <- list2env(lapply(stats::setNames(nm = takes), function(name) given[[name]]))
    scope$explain <- explain
    # With names in the call, and not the data itself, a traceback stays short.
    call <- as.call(c(quote(explain), lapply(stats::setNames(nm = takes), as.name)))
    calls <- list()
    tryCatch(
      withCallingHandlers(
        result_of(eval(call, scope), given[["X"]]),
        error = function(error) calls <<- sys.calls()
      ),
      shapcheck_unsupported = function(refusal) {
        list(type = "unsupported", fields = list(message = toString(conditionMessage(refusal))))
      },
      error = function(error) error_of(error, calls)
    )
  }

  function(explain) {
    if (!requireNamespace("jsonlite", quietly = TRUE)) {
      stop('shapcheck needs the R package jsonlite: install.packages("jsonlite")', call. = FALSE)
    }
    takes <- arguments_of(match.fun(explain))
    pipes <- list(
      input = file(Sys.getenv("SHAPCHECK_IN"), "rb", raw = TRUE),
      output = file(Sys.getenv("SHAPCHECK_OUT"), "wb", raw = TRUE)
    )
    # R would otherwise hold warnings back until the script ends.
    if (getOption("warn") == 0L) options(warn = 1L)
    send(pipes$output, "hello", list(version = version, arguments = I(takes)))
    repeat {
      reply <- answer(explain, takes, receive(pipes$input), pipes)
      send(pipes$output, reply$type, reply$fields, reply$arrays)
    }
  }
})
