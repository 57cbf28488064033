# Times tmerge on the rows that hazards_varying.py builds from the nafld tables.
library(survival)
build <- function() {
  rows <- tmerge(nafld1, nafld1, id = id, death = event(futime, status))
  for (name in unique(nafld2$test)) {
    call <- setNames(list(quote(tdc(days, value))), name)
    rows <- do.call(tmerge, c(list(quote(rows), nafld2[nafld2$test == name, ], id = quote(id)), call))
  }
  for (name in levels(nafld3$event)) {
    calls <- setNames(list(quote(event(days)), quote(cumtdc(days))), c(name, paste0("prior_", name)))
    rows <- do.call(tmerge, c(list(quote(rows), nafld3[nafld3$event == name, ], id = quote(id)), calls))
  }
  rows
}
seconds <- min(replicate(2, system.time(rows <<- build())[["elapsed"]]))
cat(jsonlite::toJSON(list(seconds = seconds, rows = nrow(rows), hdl = sum(rows$hdl, na.rm = TRUE), stroke = sum(rows$stroke)),
  auto_unbox = TRUE, digits = NA), "\n")
