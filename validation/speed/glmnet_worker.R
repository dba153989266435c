# Fits glmnet for each line of stdin. peers.py describes the exchange.
suppressPackageStartupMessages(library(glmnet))
read <- function(name, what = "double", size = 8) {
  file <- file.path(folder, name)
  if (file.exists(file)) readBin(file, what, file.size(file) / size, size)
}
say <- function(...) { cat(..., "\n"); flush(stdout()) }
invisible(glmnet(matrix(rnorm(40), 20), rnorm(20)))
input <- file("stdin", "r")
folder <- ""
while (length(line <- readLines(input, 1))) {
  pairs <- strsplit(strsplit(line, "\t")[[1]], "=")
  ask <- setNames(lapply(pairs, function(p) paste(p[-1], collapse = "=")), sapply(pairs, `[`, 1))
  if (ask$folder != folder) {
    folder <- ask$folder
    y <- read("y"); weights <- read("sample_weight"); x <- read("values")
    if (is.null(indptr <- read("indptr", "integer", 4))) {
      dim(x) <- c(length(y), length(x) / length(y))
    } else {
      shape <- c(length(y), length(indptr) - 1L)
      x <- new("dgCMatrix", x = x, i = read("indices", "integer", 4), p = indptr, Dim = shape)
    }
    invisible(gc())
  }
  options <- list(
    family = if (ask$loss == "squared") "gaussian" else "binomial", weights = weights,
    alpha = as.numeric(ask$l1_ratio), lambda = read("alphas"), standardize = FALSE,
    intercept = ask$fit_intercept == "True"
  )
  options <- c(options, ask[startsWith(names(ask), "type.")])
  if (ask$tol != "None") options <- c(options, thresh = as.numeric(ask$tol), maxit = 1e7)
  say("start")
  tryCatch({
    began <- Sys.time()
    fit <- suppressWarnings(do.call(glmnet, c(list(quote(x), quote(y)), options)))
    seconds <- as.numeric(Sys.time() - began, units = "secs")
    if (fit$jerr != 0) stop("it gave up with code ", fit$jerr)
    writeBin(as.vector(rbind(as.matrix(fit$beta), fit$a0)), file.path(folder, "answer"))
    say("done", format(seconds, digits = 9))
  }, error = function(e) say("error", gsub("\n", " ", conditionMessage(e))))
}
