# Writes reference.json, the figures of R's survival package that the tests compare with: Rscript reference.R
library(survival)
fits <- list()
describe <- function(fit, new, times) {
  curve <- summary(survfit(fit, newdata = new, conf.type = "log-log"), times = times, extend = TRUE)
  zph <- sapply(c("km", "rank", "identity", "log"), function(g) unname(cox.zph(fit, g)$table[, 1]), simplify = FALSE)
  list(
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2],
    martingale = unname(head(residuals(fit), 25)), schoenfeld_squares = unname(colSums(residuals(fit, "schoenfeld")^2)),
    concordance = concordance(fit)$concordance, zph = zph, times = times,
    survival = c(curve$surv), lower = c(curve$lower), upper = c(curve$upper)
  )
}
veteran$w <- 1 + seq_len(nrow(veteran)) %% 4 / 2
cgd$w <- 1 + cgd$id %% 3
for (ties in c("efron", "breslow")) {
  fits[[paste("veteran", ties)]] <- describe(
    coxph(Surv(time, status) ~ karno + age + as.character(celltype), veteran, ties = ties), veteran[c(1, 70), ], c(10, 90, 300))
  fits[[paste("weighted", ties)]] <- describe(
    coxph(Surv(time, status) ~ karno + age + strata(trt) + offset(prior / 20), veteran, weights = w, ties = ties),
    veteran[c(1, 70), ], c(10, 90, 300))
  fits[[paste("heart", ties)]] <- describe(
    coxph(Surv(start, stop, event) ~ age + year + surgery, heart, ties = ties), heart[c(1, 50), ], c(5, 60, 700))
  fits[[paste("cgd", ties)]] <- describe(
    coxph(Surv(tstart, tstop, status) ~ age + steroids + strata(hos.cat), cgd, weights = w, cluster = id, ties = ties),
    cgd[c(1, 150), ], c(100, 200, 300))
}

path <- data.frame(id = 1, start = c(0, 40), stop = c(40, 900), event = 0, age = c(-5, 3), year = 2, surgery = 0:1)
along <- summary(survfit(coxph(Surv(start, stop, event) ~ age + year + surgery, heart), path, id = id, conf.type = "log-log"),
  times = c(20, 100, 800))
curves <- survfit(Surv(start, stop, event) ~ surgery, heart, conf.type = "log-log", ctype = 1)
seen <- curves$n.event > 0

mgus2$end <- with(mgus2, ifelse(pstat == 1, ptime, futime))
mgus2$kind <- with(mgus2, factor(ifelse(pstat == 1, 1, 2 * death), 0:2))
competing <- summary(survfit(coxph(Surv(end, kind) ~ age + sex, mgus2, id = id, ties = "breslow"), mgus2[c(1, 3), c("age", "sex")]),
  times = c(12, 120, 300))

weibull <- survreg(Surv(time, status) ~ karno + age, veteran)
to_hazards <- cbind(0, -diag(2), coef(weibull)[-1]) / weibull$scale
weibull <- list(coef = unname(-coef(weibull)[-1] / weibull$scale), se = unname(sqrt(diag(to_hazards %*% vcov(weibull) %*% t(to_hazards)))),
  loglik = weibull$loglik[2], log_rate = unname(-coef(weibull)[1]), log_rate_se = sqrt(vcov(weibull)[1, 1]),
  shape = 1 / weibull$scale, shape_se = sqrt(vcov(weibull)[4, 4]) / weibull$scale)

writeLines(jsonlite::toJSON(list(
  source = paste("R survival", packageVersion("survival"), "on its own data sets, by reference.R"), fits = fits, weibull = weibull,
  path = list(survival = along$surv, lower = along$lower, upper = along$upper),
  curves = list(time = curves$time[seen], at_risk = curves$n.risk[seen], survival = curves$surv[seen],
    lower = curves$lower[seen], upper = curves$upper[seen], hazard = curves$cumhaz[seen], hazard_se = curves$std.chaz[seen]),
  incidence = list(progression = t(competing$pstate[, , 2]), death = t(competing$pstate[, , 3]))
), digits = 11, auto_unbox = TRUE), "reference.json")
