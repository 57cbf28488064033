# Time msm on its own data sets, which are also written to a folder for sojourn. Called by jump_msm.py.
suppressMessages({library(msm); library(jsonlite)})
folder <- commandArgs(TRUE)[1]

cav <- with(msm::cav, data.frame(id = PTNUM, time = years, state = state, dage = dage, cumrej = cumrej))
later <- duplicated(cav$id)
cav$coarse <- ifelse(later & cav$state < 4 & seq_len(nrow(cav)) %% 8 == 0, ifelse(cav$state == 1, 99, 98), cav$state)
psor <- with(na.omit(msm::psor), data.frame(id = ptnum, time = months, state = state, hieffusn, ollwsdrt, duration = months / 10))
write.csv(cav, file.path(folder, "cav.csv"), row.names = FALSE)
write.csv(psor, file.path(folder, "psor.csv"), row.names = FALSE)

q <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), 0)
onward <- rbind(c(0, .148, 0, .0171), c(0, 0, .202, .081), c(0, 0, 0, .126), 0)
misread <- rbind(c(0, .1, 0, 0), c(.1, 0, .1, 0), c(0, .1, 0, 0), 0)
control <- list(fnscale = 4000, maxit = 10000)
fits <- list(
  panel = function() msm(state ~ time, id, cav, q, control = control),
  censored = function() msm(coarse ~ time, id, cav, q, deathexact = 4, censor = c(98, 99), censor.states = list(2:3, 1:3), control = control),
  covariates = function() msm(state ~ time, id, cav, q, deathexact = 4, covariates = ~ dage + cumrej, control = control),
  misclassified = function() msm(state ~ time, id, cav, onward, ematrix = misread, deathexact = 4, obstrue = !later, control = control),
  piecewise = function() msm(state ~ time, id, cav, q, deathexact = 4, pci = 5, control = control),
  psor = function() msm(state ~ time, id, psor, rbind(c(0, .1, 0, 0), c(0, 0, .1, 0), c(0, 0, 0, .1), 0),
                        covariates = ~ hieffusn + ollwsdrt + duration, control = list(fnscale = 1000, maxit = 10000))
)
results <- lapply(fits, function(fit) {
  seconds <- Inf
  for (i in 1:2) seconds <- min(seconds, system.time(result <- suppressWarnings(fit()))[["elapsed"]])
  list(seconds = seconds, loglik = -result$minus2loglik / 2)
})
cat(toJSON(results, auto_unbox = TRUE, digits = 10), "\n")
