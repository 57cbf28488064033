# Times R's counterparts of operations.py on the tables in a folder, for everything.py.
# Usage: Rscript everything.R FOLDER SIZE OPERATION ...   Operations whose package is missing are passed over.
arguments <- commandArgs(TRUE)
table_of <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
rows <- table_of("rows")
new <- table_of("new")
visits <- table_of("visits")
suppressMessages(library(survival))
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))

terms <- c("age", "sex", "stage", "dose", "count", "marker", "x0", "x1", "x2")
outcome <- quote(Surv(time, event))
formula <- reformulate(terms, outcome)
cuts <- c(90, 365, 730, 1460)
design <- function(table) model.matrix(reformulate(terms), table)[, -1]
response <- function() Surv(rows$time, rows$event)
lean <- function(X, y, strata = NULL, init = NULL, control = coxph.control(), resid = FALSE) {
  coxph.fit(X, y, strata, NULL, init, control, NULL, "efron", NULL, resid = resid)
}
steps <- rbind(c(0, .3, 0, .1), c(.3, 0, .3, .1), c(0, .3, 0, .1), 0)
graded <- function(...) {
  msm(state ~ time, id, visits, steps, deathexact = 4, covariates = ~ age + treated, ...,
      control = list(fnscale = nrow(visits), maxit = 10000))
}
delayedAssign("cox", coxph(formula, rows, x = TRUE))
delayedAssign("competing", coxph(reformulate(terms, quote(Surv(time, factor(event * (1 + time %% 2))))), rows, id = seq_along(time)))
delayedAssign("jump", graded())
starts <- visits[!duplicated(visits$id), ]
each_start <- function(ask) Map(function(age, treated) ask(list(age = age, treated = treated)), starts$age, starts$treated)

# Each has its package, its function, the work, and the fit that it starts from.
peers <- list(
  "Kaplan-Meier" = list("survival", "survfit", function() survfit(Surv(time, event) ~ stage, rows)),
  "Cox: fit" = list("survival", "coxph.fit", function() lean(design(rows), response())),
  "Cox: fit, strata and robust errors" = list("survival", "coxph", function() {
    coxph(reformulate(c(setdiff(terms, "marker"), "strata(marker)"), outcome), rows, robust = TRUE)
  }),
  "Cox: fit, effects in 5 bins" = list("survival", "coxph.fit", function() {
    X <- design(rows)
    Map(function(low, high) {
      at <- rows$time > low
      lean(X[at, ], Surv(pmin(rows$time, high), rows$event & rows$time <= high)[at])
    }, c(0, cuts), c(cuts, Inf))
  }),
  "Cox: lasso path" = list("glmnet", "glmnet", function() glmnet(design(rows), response(), "cox", cox.ties = "breslow")),
  "Cox: cross-validate" = list("glmnet", "cv.glmnet", function() {
    cv.glmnet(design(rows), response(), family = "cox", nfolds = 5, cox.ties = "breslow")
  }),
  "Cox: risk scores" = list("survival", "predict", function() predict(cox, rows), "cox"),
  "Cox: curves with intervals" = list("survival", "survfit", function() {
    summary(survfit(cox, new), c(100, 365, 730, 1460, 1825))
  }, "cox"),
  "Cox: competing incidences" = list("survival", "survfit", function() {
    summary(survfit(competing, new, se.fit = FALSE), c(100, 365, 730, 1460, 1825))
  }, "competing"),
  "Cox: martingale residuals" = list("survival", "coxph.fit", function() {
    lean(design(rows), response(), init = coef(cox), control = coxph.control(iter.max = 0), resid = TRUE)
  }, "cox"),
  "Cox: Schoenfeld residuals" = list("survival", "residuals", function() residuals(cox, "schoenfeld"), "cox"),
  "Cox: test of proportionality" = list("survival", "cox.zph", function() cox.zph(cox, terms = FALSE), "cox"),
  "Cox: concordance" = list("survival", "concordancefit", function() {
    concordancefit(response(), design(rows) %*% coef(cox), reverse = TRUE, std.err = FALSE)
  }, "cox"),
  "Aalen: fit" = list("timereg", "aalen", function() {
    aalen(reformulate(sprintf("const(%s)", terms), outcome), rows, robust = 0, n.sim = 0)
  }),
  "Sieve: fit, 5 pieces" = list("survival", "glm.fit", function() {
    split <- survSplit(formula, rows, cut = cuts, episode = "piece")
    X <- cbind(diag(5)[split$piece, ], design(split))
    glm.fit(X, split$event, offset = log(split$time - split$tstart), family = poisson())
  }),
  "Sieve: fit, Weibull" = list("survival", "survreg", function() survreg(formula, rows)),
  "Jump: fit" = list("msm", "msm", function() jump <<- graded()),
  "Jump: predict" = list("msm", "pmatrix.msm", function() each_start(function(x) pmatrix.msm(jump, 5, covariates = x)), "jump"),
  "Jump: likeliest states" = list("msm", "viterbi.msm", function() viterbi.msm(jump), "jump"),
  "Jump: prevalence" = list("msm", "prevalence.msm", function() prevalence.msm(jump, 1:5, covariates = "population"), "jump"),
  "Jump: life expectancy" = list("msm", "efpt.msm", function() {
    each_start(function(x) efpt.msm(jump, tostate = 4, covariates = x))
  }, "jump"),
  "Jump: simulate" = list("msm", "simfitted.msm", function() simfitted.msm(jump), "jump")
)
too_slow_when_large <- grep("Aalen|curves|competing|cross-validate|Schoenfeld|5 pieces|Jump", names(peers), value = TRUE)

found <- c()
for (name in setdiff(intersect(arguments[-(1:2)], names(peers)), if (arguments[2] == "large") too_slow_when_large)) {
  peer <- peers[[name]]
  if (suppressWarnings(suppressMessages(require(peer[[1]], character.only = TRUE, quietly = TRUE)))) {
    if (length(peer) > 3) suppressWarnings(get(peer[[4]]))
    found <- c(found, sprintf('"%s": ["%s", %g]', name, peer[[2]], seconds_of(peer[[3]])))
  }
}
cat("\n{", paste(found, collapse = ", "), "}\n")
