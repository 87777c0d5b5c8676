# Rscript mmrm.R PATH/cdystonia.csv > mmrm.json
# Each arm less the first at every visit, by mmrm. Of the public data only these values are kept.
suppressMessages(library(mmrm))

values <- function(wide, visits, covariates) {
  long <- reshape(wide, direction = "long", varying = visits, v.names = "y", timevar = "visit", times = visits, idvar = "id")
  long <- transform(long, visit = factor(visit, visits), id = factor(id), arm = factor(arm))
  terms <- paste(c("0", "visit:arm", sprintf("visit:%s", covariates), "us(visit | id)"), collapse = " + ")
  fit <- mmrm(as.formula(paste("y ~", terms)), long, reml = TRUE, method = "Satterthwaite",
              optimizer = "nlminb")
  at <- function(visit, arm) as.numeric(names(na.omit(coef(fit))) == paste0("visit", visit, ":arm", arm))
  one <- function(contrast) unlist(df_1d(fit, contrast)[c("est", "se", "df")], use.names = FALSE)
  arms <- levels(long$arm)
  sapply(visits, simplify = FALSE, function(visit) list(
    differences = lapply(arms[-1], function(arm) one(at(visit, arm) - at(visit, arms[1]))),
    means = if (length(covariates)) list() else lapply(arms, function(arm) one(at(visit, arm)))))
}

# Invented: dropout that follows high values, missed visits, and a site that no one has at the last visit.
set.seed(27)
n <- 90
visits <- paste0("v", 1:4)
invented <- data.frame(arm = rep(c("A", "B", "C"), n / 3), base = round(rnorm(n, 50, 10), 1),
                       site = sample(c("x", "y", "z"), n, TRUE, c(0.5, 0.44, 0.06)))
noise <- matrix(rnorm(4 * n), n) %*% chol(0.75^abs(outer(1:4, 1:4, "-")) * outer(5:8, 5:8))
y <- round(noise + 0.6 * invented$base + outer(match(invented$arm, LETTERS), -(1:4) / 2) + 3 * (invented$site == "y"), 1)
for (v in 2:4) y[is.na(y[, v - 1]) | runif(n) < plogis(-2.4 + noise[, v - 1] / 6), v] <- NA
y[runif(4 * n) < 0.08] <- NA
y[invented$site == "z", 4] <- NA
invented[visits] <- y

real <- read.csv(commandArgs(TRUE)[1])
real$arm <- factor(real$arm, c("T3", "T1", "T2"))
weeks <- c("w2", "w4", "w8")
cat(jsonlite::toJSON(list(
  mmrm = as.character(packageVersion("mmrm")),
  invented = list(data = as.list(invented), plain = values(invented, visits, NULL), adjusted = values(invented, visits, c("base", "site"))),
  cdystonia = list(plain = values(real, weeks, NULL), adjusted = values(real, weeks, "base"))
), digits = I(10), na = "null", auto_unbox = TRUE), "\n", sep = "")
