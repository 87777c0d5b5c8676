# Writes rpact_boundaries.json, so that the tests need no R: Rscript rpact_boundaries.R > rpact_boundaries.json
suppressMessages(library(rpact))
times <- list(c(50, 100), c(20, 100), c(40, 70, 100), c(10, 90, 100), c(25, 50, 75, 100), c(20, 40, 60, 80, 100, 125, 150))
rows <- list()
for (looks in times) for (level in c(0.005, 0.025, 0.1)) for (spending in list(0.5, 1, 2, 3, "obrien-fleming", "pocock")) {
  kind <- if (is.numeric(spending)) "asKD" else if (spending == "pocock") "asP" else "asOF"
  design <- suppressWarnings(getDesignGroupSequential(
    informationRates = looks / max(looks), alpha = level, sided = 1, typeOfDesign = kind,
    gammaA = if (is.numeric(spending)) spending else NA_real_))
  rows[[length(rows) + 1]] <- list(looks = looks, level = level, spending = spending, z = design$criticalValues)
}
cat(jsonlite::toJSON(list(source = paste("rpact", packageVersion("rpact")), designs = rows), auto_unbox = TRUE, digits = 5))
