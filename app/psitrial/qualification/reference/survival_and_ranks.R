# Writes survival_and_ranks.json: public data sets that come with R, and R's own analysis of them.
#
#   Rscript survival_and_ranks.R > survival_and_ranks.json
#
# From `survival` (Therneau; LGPL): aml (Miller 1997), veteran (Kalbfleisch and Prentice 1980), lung (Loprinzi
# and others 1994), ovarian (Edmunson and others 1979) and mgus2 (Kyle and others 2002). From `datasets`: esoph
# (Breslow and Day 1980).
library(survival)

numbers <- function(x) paste0("[", paste(sprintf("%.15g", x), collapse = ","), "]")
listed <- function(parts) paste0("[\n", paste(parts, collapse = ",\n"), "\n]")

times <- function(name, time, event, arm, horizon) {
  arms <- vapply(split(seq_along(time), arm), function(rows) {
    fit <- survfit(Surv(time[rows], event[rows]) ~ 1)
    table <- summary(fit, rmean = horizon)$table
    sprintf(
      '{"time":%s,"event":%s,"mean":%.15g,"error":%.15g,"event_free":%.15g}',
      numbers(time[rows]), numbers(event[rows]), table[["rmean"]], table[["se(rmean)"]],
      summary(fit, times = horizon, extend = TRUE)$surv
    )
  }, "")
  sprintf('{"name":"%s","horizon":%g,"arms":%s}', name, horizon, listed(arms))
}

ranks <- function(name, value, arm) {
  arms <- split(value, arm)
  w <- wilcox.test(arms[[1]], arms[[2]], exact = FALSE)$statistic
  sprintf('{"name":"%s","first":%s,"second":%s,"rank_sum":%.15g}', name, numbers(arms[[1]]), numbers(arms[[2]]), w)
}

first <- mgus2[1:300, ]
known <- lung[!is.na(lung$ph.ecog), ]
cat(sprintf('{"by":"%s, survival %s",\n', R.version.string, packageVersion("survival")))
cat('"times":', listed(c(
  with(aml, times("aml: an event at the horizon, and one tied with a censoring", time, status, x, 45)),
  with(veteran, times("veteran: a curve that falls to zero", time, status, trt, 600)),
  with(lung, times("lung: ties", time, status - 1, sex, 365)),
  with(ovarian, times("ovarian: a curve that ends short", futime, fustat, rx, 1200)),
  with(first, times("mgus2: nine in ten censored, in whole months", ptime, pstat, sex, 240))
)), ',\n"ranks":', listed(c(
  with(known, ranks("lung: ECOG grade by sex", ph.ecog, sex)),
  with(veteran, ranks("veteran: Karnofsky score by arm", karno, trt)),
  with(esoph[esoph$agegp == "65-74", ], ranks(
    "esoph: alcohol in cases and controls aged 65 to 74",
    rep(rep(as.integer(alcgp), 2), c(ncases, ncontrols)), rep(1:2, c(sum(ncases), sum(ncontrols)))
  ))
)), "}\n")
