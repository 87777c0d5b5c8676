# The other programs' critical values, for benchmarks/multiplicity.py: Rscript multiplicity.R > multiplicity.json
suppressMessages({library(mvtnorm); library(DoseFinding); library(rpact)})
set.seed(1)
# With a tenth missing, one look has about 57 values an arm, and a first stage has 29.
dunnett <- qmvt(0.975, df = 223, corr = (diag(3) + 1) / 2, algorithm = GenzBretz(1e6, 1e-6))$quantile

models <- Mods(linear = NULL, emax = 4, sigEmax = c(20, 3), quadratic = -1 / 56, doses = c(0, 10, 20, 40))
contrasts <- optContr(models, w = 1)
trend <- critVal(contrasts$corMat, alpha = 0.025, df = 223, alternative = "one.sided")

design <- getDesignInverseNormal(informationRates = c(32, 94) / 94, alpha = 0.025, typeOfDesign = "asUser",
  userAlphaSpending = 0.025 * c((128 / 252)^1.75, 1))
t <- seq(-1, 4, by = 0.5)
adjusted <- sapply(t, function(leader) {
  data <- getDataset(n1 = 29, n2 = 29, n3 = 29, n4 = 29, means1 = leader * sqrt(2 / 29), means2 = -9,
    means3 = -9, means4 = 0, stDevs1 = 1, stDevs2 = 1, stDevs3 = 1, stDevs4 = 1)
  results <- getStageResults(design, data, intersectionTest = "Dunnett")
  getClosedCombinationTestResults(results)$overallAdjustedTestStatistics[1, 1]
})
cat(jsonlite::toJSON(digits = I(6), auto_unbox = TRUE, list(
  dunnett = dunnett, contrasts = t(unname(contrasts$contMat)), trend = trend,
  boundaries = design$criticalValues, t = t, adjusted = adjusted)), "\n")
