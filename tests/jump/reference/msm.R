# Writes msm.json. Usage: Rscript msm.R VISITS.csv, with the table of tests/jump/pbc.py.
suppressMessages({library(msm); library(jsonlite)})
d <- read.csv(commandArgs(TRUE)[1])
q <- rbind(c(0, .2, 0, .01), c(.2, 0, .2, .01), c(0, .1, 0, .2), 0)
control <- list(fnscale = 2000, reltol = 1e-14, maxit = 300)
plain <- msm(state ~ time, id, d, q, deathexact = 4, control = control)
aged <- msm(state ~ time, id, d, q, deathexact = 4, covariates = ~age, control = control)
onward <- rbind(c(0, .1, 0, .01), c(0, 0, .1, .01), c(0, 0, 0, .2), 0)
misread <- rbind(c(0, .1, 0, 0), c(.1, 0, .1, 0), c(.01, .1, 0, 0), 0)
d$first <- !duplicated(d$id)
hidden <- msm(state ~ time, id, d, onward, ematrix = misread, obstrue = first, deathexact = 4,
              initprobs = diag(4)[d$state[d$first], ], control = control)
at <- list(age = 1)
shares <- prevalence.msm(plain, times = c(0, 2, 5, 8))
writeLines(toJSON(list(
  source = paste("R msm", packageVersion("msm"), "on survival's pbcseq, by msm.R"),
  loglik = -c(plain$minus2loglik, aged$minus2loglik, hidden$minus2loglik) / 2,
  qmatrix = unclass(qmatrix.msm(aged, at, ci = "none")),
  pmatrix = unclass(pmatrix.msm(aged, 5, covariates = at)),
  log_rates = unname(plain$estimates), covariance = unname(plain$covmat),
  totlos_10 = unname(totlos.msm(aged, start = 2, tot = 10, covariates = at))[1:3],
  totlos = unname(totlos.msm(aged, start = 2, covariates = at))[1:3],
  efpt_death = efpt.msm(aged, tostate = 4, covariates = at)[1:3],
  efpt_high = efpt.msm(aged, tostate = c(3, 4), covariates = at)[1:3],
  sojourn = sojourn.msm(aged, covariates = at, ci = "none")$estimates,
  pairs = unclass(statetable.msm(state, id, d)),
  prevalence_counts = unname(shares$Observed[, 1:4]),
  prevalence_expected = unname(shares$`Expected percentages`) / 100,
  viterbi = paste(viterbi.msm(hidden)$fitted, collapse = "")
), auto_unbox = TRUE, digits = 9, pretty = TRUE), "msm.json")
