# As timing.py does: the best of up to 20 runs, or of as many as take half a second.
seconds_of <- function(work) {
  times <- c()
  while (length(times) < 20 && sum(times) < 0.5) {
    began <- Sys.time()
    suppressWarnings(work())
    times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
  }
  min(times)
}
