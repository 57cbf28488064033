# Times coxph, and the bare fitter inside it, for real_tables.py. Usage: Rscript real_tables.R TABLE FORMULA
arguments <- commandArgs(TRUE)
suppressMessages(library(survival))
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))
table <- read.csv(arguments[1], na.strings = "")
formula <- as.formula(arguments[2])

bare <- function() {
  frame <- model.frame(formula, table)
  y <- model.response(frame)
  fitter <- if (ncol(y) == 3) agreg.fit else coxph.fit
  fitter(model.matrix(formula, frame)[, -1], y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)
}
cat(sprintf('\n{"coxph": %g, "bare": %g, "loglik": %.12g}\n',
            seconds_of(function() coxph(formula, table)), seconds_of(bare), coxph(formula, table)$loglik[2]))
