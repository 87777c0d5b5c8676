# Writes lm_glm.json: Rscript lm_glm.R path/to/actg175.csv > lm_glm.json
library(sandwich)

by_lm <- function(formula, d) {
  fit <- lm(formula, d)
  c(as.list(setNames(coef(summary(fit))["firstTRUE", 1:2], c("estimate", "error"))), freedom = fit$df.residual)
}

by_glm <- function(formula, d) {
  fit <- glm(formula, binomial, d, control = glm.control(epsilon = 1e-13, maxit = 50))
  gain <- function(beta) {
    fit$coefficients <- beta
    predict(fit, transform(d, first = TRUE), "response") - predict(fit, transform(d, first = FALSE), "response")
  }
  beta <- coef(fit)
  slope <- sapply(seq_along(beta), function(j) {
    step <- 1e-5 * (seq_along(beta) == j) / max(abs(model.matrix(fit)[, j]))
    mean(gain(beta + step) - gain(beta - step)) / (2 * sum(step))
  })
  influence <- estfun(fit) %*% bread(fit) %*% slope / (1 - pmin(hatvalues(fit), 0.99)) + gain(beta) - mean(gain(beta))
  spread <- tapply(fit$y, d$first, function(y) mean(y) * (1 - mean(y)))
  sizes <- as.vector(table(d$first))
  guard <- max(1, weighted.mean(spread, sizes) * sum(1 / sizes) / sum(spread / sizes))
  list(
    estimate = mean(gain(beta)), error = sqrt(guard * sum(influence^2)) / nrow(d), freedom = fit$df.residual,
    delta_method_error = sqrt(drop(slope %*% vcovHC(fit, "HC3") %*% slope)), guard = guard
  )
}

case <- function(d, arms, rows, value, numbers, categories) {
  d <- d[d$arm %in% arms & !is.na(d[[value]]) & seq_len(nrow(d)) <= rows, ]
  d$first <- d$arm == arms[1]
  for (name in numbers) d[[name]][is.na(d[[name]])] <- mean(d[[name]], na.rm = TRUE)
  for (name in categories) d[[name]] <- addNA(factor(d[[name]]), ifany = TRUE)
  binary <- all(d[[value]] %in% 0:1)
  found <- (if (binary) by_glm else by_lm)(reformulate(c("first", numbers, categories), value), d)
  c(list(arms = arms, rows = rows, value = value, numbers = I(numbers), categories = I(categories), binary = binary), found)
}

cases <- function(actg) {
  none <- character()
  found <- list()
  for (rows in c(160, nrow(actg))) for (arm in c("ZDV+ddI", "ZDV+ddC", "ddI")) {
    arms <- c(arm, "ZDV")
    # The file has no number from baseline, so the change at week 20 stands in for one.
    found <- c(found, list(
      case(actg, arms, rows, "cd4_chg_wk20", none, "stratum"),
      case(actg, arms, rows, "cd4_chg_wk96", "cd4_chg_wk20", "stratum"),
      case(actg, arms, rows, "event", none, "stratum"),
      case(actg, arms, rows, "off_treatment", "cd4_chg_wk96", "stratum")
    ))
  }
  found
}

# Invented, with missing values and a site that has no events.
set.seed(14)
n <- 70
invented <- data.frame(arm = sample(c("A", "A", "B"), n, TRUE), age = round(rnorm(n, 60, 9)), site = sample(4, n, TRUE))
invented$score <- round(0.1 * invented$age + invented$site + (invented$arm == "A") + rnorm(n), 1)
invented$event <- rbinom(n, 1, plogis(0.08 * (invented$age - 60) + (invented$arm == "A"))) * (invented$site != 4)
invented$age[c(3, 40)] <- NA
invented$site[c(5, 6, 33, 50, 61)] <- NA

if (sys.nframe() == 0) {
  cat(jsonlite::toJSON(list(
    made_by = paste(R.version.string, "with sandwich", packageVersion("sandwich")),
    actg175 = cases(read.csv(commandArgs(TRUE)[1])),
    invented_data = as.list(invented),
    invented = lapply(c("score", "event"), function(value) case(invented, c("A", "B"), n, value, "age", "site"))
  ), auto_unbox = TRUE, digits = 10, na = "null"), "\n")
}
