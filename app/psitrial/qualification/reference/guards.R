# Writes guards.json, the values that the stage tests are held to. All data are invented.
#     Rscript guards.R > guards.json
suppressMessages(library(rpact))
array <- function(x) paste0("[", paste(format(x, digits = 14, trim = TRUE), collapse = ", "), "]")
object <- function(...) {
  fields <- list(...)
  paste0("{", paste0('"', names(fields), '": ', unlist(fields), collapse = ", "), "}")
}
rows <- function(x) paste0("[\n  ", paste(x, collapse = ",\n  "), "\n]")
set.seed(1)

# Two stages of values with no skewness, where the smaller arm has the larger SD: Welch's test, combined.
even <- function(n, mean, sd) { half <- round(rnorm(n / 2, 0, sd), 2); mean + c(half, -half) }
new <- list(even(10, 1.5, 3), even(10, 2, 3))
control <- list(even(30, 0, 1), even(30, 0.25, 1))
stages <- getDataset(
  n1 = lengths(new), means1 = sapply(new, mean), stDevs1 = sapply(new, sd),
  n2 = lengths(control), means2 = sapply(control, mean), stDevs2 = sapply(control, sd)
)
design <- getDesignInverseNormal(kMax = 2, typeOfDesign = "asKD", gammaA = 2)
welch <- object(
  new = array(unlist(new)), control = array(unlist(control)),
  z = array(getStageResults(design, stages, equalVariances = FALSE)$combInverseNormal)
)

# Farrington and Manning's score: events and size of each arm, and the difference that is tested.
scores <- sapply(list(c(3, 20, 9, 60, 0.1), c(1, 15, 2, 45, 0.15), c(14, 40, 6, 25, -0.1)), function(x) {
  counts <- getDataset(events1 = x[1], n1 = x[2], events2 = x[3], n2 = x[4])
  found <- getStageResults(getDesignInverseNormal(kMax = 1), counts, thetaH0 = x[5])
  object(counts = array(x[1:4]), target = x[5], z = format(found$testStatistics, digits = 14))
})

# The least events that show one rate to be above a limit, at looks of 2,500 and 5,000 that spend α / 4 and α.
exact <- sapply(c(0.0024, 0.3, 0.98), function(p) {
  first <- qbinom(0.025 / 4, 2500, p, lower.tail = FALSE) + 1
  going <- 0:(first - 1)
  crossed <- function(k) {
    pbinom(first - 1, 2500, p, lower.tail = FALSE) +
      sum(dbinom(going, 2500, p) * pbinom(k - going - 1, 2500, p, lower.tail = FALSE))
  }
  second <- floor(5000 * p)
  while (crossed(second) > 0.025) second <- second + 1
  object(limit = p, needed = array(c(first, second)))
})
cat(object(welch = welch, scores = rows(scores), exact = rows(exact)), "\n", sep = "")
