# Writes rpact_closed.json: Rscript rpact_closed.R > rpact_closed.json. The data are invented.
suppressMessages(library(rpact))
set.seed(1)
# A row for each stage. The control is the last column, and NA is an arm that was dropped.
cases <- list(
  "one look" = list(looks = 30, n = rbind(c(30, 30, 30, 30)),
    means = rbind(c(0.66, 0.2, 0.58, 0)), sds = rbind(c(0.97, 1.05, 1, 1))),
  "unequal sizes" = list(looks = 20, n = rbind(c(18, 20, 15, 19, 38)),
    means = rbind(c(0.9, 0.1, -0.3, 0.62, 0)), sds = rbind(c(1, 1, 1, 1, 1))),
  "every arm goes on" = list(looks = c(20, 40), n = rbind(c(20, 19, 18, 20), c(17, 20, 20, 19)),
    means = rbind(c(0.6, 0.3, 0.5, 0), c(0.55, 0.1, 0.6, 0.05)), sds = rbind(rep(1, 4), rep(1.2, 4))),
  "three, two and one" = list(looks = c(20, 40, 80),
    n = rbind(c(20, 20, 20, 20), c(19, 20, NA, 18), c(40, NA, NA, 38)),
    means = rbind(c(0.5, 0.4, 0.1, 0), c(0.4, 0.3, NA, 0), c(0.45, NA, NA, 0.1)),
    sds = rbind(rep(1, 4), c(0.9, 0.9, NA, 0.9), c(1.1, NA, NA, 1.1))))
for (name in names(cases)) {
  case <- cases[[name]]
  stages <- length(case$looks)
  design <- if (stages == 1) getDesignInverseNormal(kMax = 1, alpha = 0.025) else getDesignInverseNormal(
    informationRates = case$looks / max(case$looks), alpha = 0.025, typeOfDesign = "asKD", gammaA = 2)
  columns <- list()
  for (arm in seq_len(ncol(case$n))) {
    columns[paste0(c("n", "means", "stDevs"), arm)] <- list(case$n[, arm], case$means[, arm], case$sds[, arm])
  }
  data <- do.call(getDataset, columns)
  results <- getStageResults(design, data, intersectionTest = "Dunnett", varianceOption = "overallPooled")
  closed <- getClosedCombinationTestResults(results)
  intervals <- getRepeatedConfidenceIntervals(design, data, intersectionTest = "Dunnett",
    varianceOption = "overallPooled", tolerance = 1e-5)
  cases[[name]] <- c(case, list(sets = unname(closed$indices), z = closed$overallAdjustedTestStatistics,
    rejected = closed$rejected, p = getRepeatedPValues(results),
    low = matrix(intervals[, 1, ], ncol = stages), high = matrix(intervals[, 2, ], ncol = stages)))
}
cat(jsonlite::toJSON(cases, digits = I(6), na = "null"), "\n")
