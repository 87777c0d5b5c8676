# Reference values from the DoseFinding package. Run in this folder: Rscript dose_finding.R
# `biom` is DoseFinding's own data set, of which only the arms' estimates are kept. The other data are invented.
library(DoseFinding)
library(jsonlite)
set.seed(1)
precise <- mvtnorm.control(maxpts = 2e6, abseps = 2e-5)

analysed <- function(doses, shapes, models, means, covariance, freedom, target) {
  test <- MCTtest(doses, means, S = covariance, models = models, type = "general", df = freedom,
                  critV = TRUE, mvtcontrol = precise)
  fit <- function(model) {
    found <- fitMod(doses, means, S = covariance, model = model, type = "general", bnds = defBnds(max(doses))[[model]])
    list(parameters = unname(coef(found)), aic = gAIC(found), target_dose = TD(found, Delta = target))
  }
  list(doses = doses, shapes = shapes, target = target, means = unname(means), covariance = unname(covariance),
       freedom = if (is.finite(freedom)) freedom else NA, statistics = unname(c(test$tStat)),
       p_values = attr(test$tStat, "pVal"), critical_value = c(test$critVal), fits = lapply(names(models), fit))
}
shapes <- function(ed50, sigmoid, peak, delta = NULL) c(list(
  list(model = "linear"), list(model = "emax", ed50 = ed50), list(model = "sigmoid-emax", ed50 = sigmoid[1], hill = sigmoid[2]),
  list(model = "quadratic", peak = peak)), if (!is.null(delta)) list(list(model = "exponential", delta = delta)))
five <- function(doses, ed50, sigmoid, peak, delta)
  Mods(linear = NULL, emax = ed50, sigEmax = sigmoid, quadratic = -1 / (2 * peak), exponential = delta, doses = doses)

data(biom)
doses <- sort(unique(biom$dose))
fit <- lm(resp ~ factor(dose) - 1, biom)
cases <- list(biom = analysed(doses, shapes(0.2, c(0.4, 4), 1 / 1.7),
  Mods(linear = NULL, emax = 0.2, sigEmax = c(0.4, 4), quadratic = -0.85, doses = doses), coef(fit), vcov(fit), fit$df.residual, 0.4))

doses <- c(0, 10, 20, 40, 80, 160)
invented <- function(sizes) {
  dose <- sample(rep(doses, sizes))
  data.frame(dose = dose, baseline = round(rnorm(length(dose)), 2))
}
planned <- list(doses, shapes(16, c(50, 3), 110, 80), five(doses, 16, c(50, 3), 110, 80))

d <- invented(c(24, 11, 12, 10, 12, 23))
d$value <- round(0.9 * d$dose / (30 + d$dose) + rnorm(nrow(d)), 2)
fit <- lm(value ~ factor(dose) - 1, d)
cases$normal <- c(do.call(analysed, c(planned, list(coef(fit), vcov(fit), fit$df.residual, 0.3))), list(invented = as.list(d)))

d <- invented(c(24, 11, 12, 10, 12, 23))
d$value <- round(0.8 * d$dose^2 / (2500 + d$dose^2) + 0.7 * d$baseline + 0.8 * rnorm(nrow(d)), 2)
fit <- lm(value ~ factor(dose) - 1 + I(baseline - mean(baseline)), d)
cases$adjusted <- c(do.call(analysed, c(planned, list(coef(fit)[1:6], vcov(fit)[1:6, 1:6], fit$df.residual, 0.3))), list(invented = as.list(d)))

d <- invented(c(40, 20, 20, 20, 20, 40))
d$value <- rbinom(nrow(d), 1, 0.25 + 0.35 * d$dose / (30 + d$dose))
fit <- glm(value ~ factor(dose) - 1, binomial("identity"), d, start = rep(0.5, 6), control = list(epsilon = 1e-14))
cases$binary <- c(do.call(analysed, c(planned, list(coef(fit), vcov(fit), Inf, 0.15))), list(invented = as.list(d)))
pooled <- diag(mean(d$value) * (1 - mean(d$value)) / c(table(d$dose)))
guard <- MCTtest(doses, coef(fit), S = pooled, models = planned[[3]], type = "general", mvtcontrol = precise)
cases$binary$guard_p_values <- attr(guard$tStat, "pVal")

source <- paste("DoseFinding", packageVersion("DoseFinding"))
writeLines(toJSON(list(source = source, cases = cases), auto_unbox = TRUE, digits = 9, na = "null"), "dose_finding.json")
