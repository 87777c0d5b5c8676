# Writes ratios.json: Rscript ratios.R [the folder of public data, to which it writes cgd.csv and veteran.csv]
# The invented data are kept with their values. Of the public data, only the values are.
library(MASS)
library(survival)

counts <- function(data, terms) {
  data$arm <- relevel(factor(data$arm), ref = as.character(max(data$arm)))
  formula <- reformulate(c("arm", terms, "offset(log(exposure))"), "events")
  fit <- glm.nb(formula, data, control = glm.control(epsilon = 1e-12, maxit = 200))
  own <- grep("^arm", names(coef(fit)))
  list(terms = I(terms), estimates = I(unname(coef(fit)[own])), errors = I(unname(sqrt(diag(vcov(fit)))[own])),
       dispersion = 1 / fit$theta)
}
cox <- function(data, horizon) {
  fit <- coxph(Surv(pmin(time, horizon), event & time <= horizon) ~ I(arm == 0) + strata(period), data)
  list(horizon = horizon, estimate = unname(coef(fit)), error = sqrt(vcov(fit)[1]))
}

set.seed(1)
n <- 90
invented <- data.frame(arm = rep(0:2, length.out = n), x = round(rnorm(n), 2), exposure = round(runif(n, 0.2, 2), 2))
invented$events <- with(invented, rnbinom(n, size = 1.5, mu = exposure * exp(0.3 * arm + 0.5 * x)))
timed <- data.frame(arm = rep(0:1, 30), period = rep(0:1, each = 30), event = rbinom(60, 1, 0.8))
timed$time <- ceiling(rexp(60, 0.1 * (1 + timed$arm)))

# Serious infections in a trial of interferon gamma, and survival in a trial of lung cancer.
infections <- with(cgd0, data.frame(arm = 1 - treat, events = rowSums(!is.na(cgd0[paste0("etime", 1:7)])),
                                    exposure = futime, age = age, inherit = inherit))
lung <- with(veteran, data.frame(arm = 2 - trt, time = time, event = status, period = as.integer(celltype) - 1))
for (folder in commandArgs(TRUE)) {
  write.csv(infections, file.path(folder, "cgd.csv"), row.names = FALSE)
  write.csv(lung, file.path(folder, "veteran.csv"), row.names = FALSE)
}

values <- list(
  counts = list(data = as.list(invented), fits = list(counts(invented, character()), counts(invented, "x"))),
  times = list(data = as.list(timed), fits = list(cox(timed, 15), cox(timed, 100))),
  cgd = list(fits = list(counts(infections, character()), counts(infections, c("age", "inherit")))),
  veteran = list(fits = list(cox(lung, 365), cox(lung, 1000)))
)
jsonlite::write_json(values, "ratios.json", auto_unbox = TRUE, digits = 10)
