# Writes rpact_adjusted.json: Rscript rpact_adjusted.R > rpact_adjusted.json. The data are invented.
suppressMessages(library(rpact))
n <- c(12, 12, 16)
cases <- list()
for (spending in c("asKD", "asOF", "asP")) {
  design <- getDesignInverseNormal(
    informationRates = cumsum(n) / sum(n), alpha = 0.025, typeOfDesign = spending,
    gammaA = if (spending == "asKD") 2 else NA_real_)
  data <- getDataset(n1 = n, n2 = n, means1 = c(0.3, 0.5, 0.6), means2 = c(0, 0.1, -0.1),
    stDevs1 = c(1, 1.1, 0.9), stDevs2 = c(1, 1.1, 0.9))
  stages <- getStageResults(design, data)
  interval <- getRepeatedConfidenceIntervals(design, data)
  cases[[spending]] <- sprintf('"%s": {"p": [%s], "low": [%s], "high": [%s]}', spending,
    toString(signif(getRepeatedPValues(stages), 6)), toString(signif(interval[1, ], 6)),
    toString(signif(interval[2, ], 6)))
}
cat("{", paste(cases, collapse = ",\n "), "}\n", sep = "")
