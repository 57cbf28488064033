# Time msm's intervals for a transition matrix. Called by jump_features.py.
suppressMessages({library(msm); library(jsonlite)})
cav <- with(msm::cav, data.frame(id = PTNUM, time = years, state = state, dage = dage, cumrej = cumrej))
q <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), 0)
fit <- msm(state ~ time, id, cav, q, deathexact = 4, covariates = ~ dage + cumrej, control = list(fnscale = 4000, maxit = 10000))
seconds <- min(replicate(2, system.time(pmatrix.msm(fit, 5, covariates = list(dage = 30, cumrej = 1), ci = "normal"))[["elapsed"]]))
cat(toJSON(list(seconds = seconds, cav = cav), auto_unbox = TRUE, digits = 10), "\n")
