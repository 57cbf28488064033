# Times one of R's fits on the arrays in a folder, for hazards_speed.py. Usage: Rscript hazards_peers.R PEER FOLDER
suppressMessages({
  library(survival)
  library(glmnet)
})
arguments <- commandArgs(TRUE)
file_of <- function(name) file.path(arguments[2], name)
numbers <- function(name) readBin(file_of(name), "double", file.size(file_of(name)) / 8)
shape <- numbers("shape")
X <- if (file.exists(file_of("X"))) {
  matrix(numbers("X"), shape[1], byrow = TRUE)
} else {
  sparseMatrix(numbers("rows") + 1, numbers("columns") + 1, x = numbers("values"), dims = shape)
}
time <- numbers("time")
event <- numbers("event")

work <- switch(arguments[1],
  coxph.fit = {
    y <- Surv(time, event)
    function() coxph.fit(X, y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)$coefficients
  },
  coxph = {
    entry <- numbers("entry")
    id <- numbers("id")
    function() coef(coxph(Surv(entry, time, event) ~ X, cluster = id))
  },
  glmnet = {
    y <- Surv(time, event)
    strengths <- numbers("strengths")
    function() { # on its own grid, which is the same, glmnet may stop early; given the grid it is slower
      fit <- glmnet(X, y, family = "cox", lambda.min.ratio = min(strengths) / max(strengths), cox.ties = "breslow")
      stopifnot(abs(fit$lambda[2] / strengths[2] - 1) < 1e-3)
      as.matrix(fit$beta)
    }
  },
  `glmnet on split rows` = {
    cuts <- numbers("cuts")
    split <- survSplit(Surv(time, event) ~ row, data.frame(time, event, row = seq_along(time)), cut = cuts, episode = "bin")
    coded <- do.call(cbind, lapply(seq_len(length(cuts) + 1), function(bin) X[split$row, ] * (split$bin >= bin)))
    y <- stratifySurv(Surv(split$time, split$event), split$bin) # the risk sets of (start, stop] rows, but faster
    penalised <- as.numeric(seq_len(ncol(coded)) > ncol(X))
    strengths <- numbers("strengths") * nrow(X) / nrow(coded) * mean(penalised) # glmnet rescales by both
    function() {
      as.matrix(glmnet(coded, y, family = "cox", lambda = strengths, penalty.factor = penalised, standardize = FALSE,
        cox.ties = "breslow")$beta)
    }
  }
)
seconds <- system.time(coef <- work())[["elapsed"]]
if (seconds < 5) seconds <- min(seconds, system.time(work())[["elapsed"]])
writeBin(as.vector(coef), file_of("coef"))
cat(seconds, "\n")
