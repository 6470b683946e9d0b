# Writes designs.json: what R computes for matched, weighted, censored and imputed data.
# Run it from this folder, with the folder of the public clinical tables: Rscript designs.R ../../../../shared/stats/data
suppressMessages(for (name in c("survival", "survey", "riskRegression", "prodlim", "pec", "mice", "pmsampsize", "pROC", "jsonlite"))
  library(name, character.only = TRUE))
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))
tight <- coxph.control(eps = 1e-11, iter.max = 100)
exact <- glm.control(epsilon = 1e-13, maxit = 100)
out <- list()
fit_of <- function(fit, rows = TRUE) list(coef = unname(coef(fit))[rows], se = unname(sqrt(diag(vcov(fit))))[rows])
ratio <- function(full, rest) 2 * as.numeric(logLik(full) - logLik(rest))

# The tests derive the same columns. Sets and weights are arbitrary: only the arithmetic is compared.
gbsg <- read("gbsg")
gbsg <- transform(gbsg, w = ifelse(status == 1, 1, 3) + pid %% 3, few = pid %% 150, many = pid %% 4, part = pid %% 5,
                  high = as.numeric(risk_3y > 0.4), stage = factor(size_rank), months = ceiling(rfstime / 30))
melanoma <- transform(read("melanoma"), w = 1 + id %% 3, risk = plogis(thickness / 3 - 2), months = ceiling(time / 30))

## Matched sets
for (sets in c("few", "many")) {
  d <- transform(gbsg, set = gbsg[[sets]])
  full <- clogit(status ~ risk_3y + stage + strata(set), d, control = tight)
  out[[paste0("clogit_", sets)]] <- c(fit_of(full), ratio = ratio(full, clogit(status ~ stage + strata(set), d, control = tight)))
}
out$within_sets <- list(
  auc = concordance(status ~ risk_3y + strata(few), gbsg)$concordance,
  c = concordance(Surv(months, status) ~ risk_3y + strata(few), gbsg, reverse = TRUE)$concordance)
out$cox_small_strata <- fit_of(coxph(Surv(months, status) ~ risk_3y + stage + strata(few), gbsg, control = tight))

## Sampling weights
design <- svydesign(~1, weights = ~w, data = gbsg)
full <- svyglm(status ~ risk_3y + stage, design, family = quasibinomial, control = exact)
test <- regTermTest(full, ~risk_3y, method = "LRT", df = Inf)
out$weighted_logistic <- c(fit_of(full, -1), ratio = test$chisq / test$lambda)
out$weighted_clustered_logistic <- fit_of(svyglm(status ~ risk_3y, svydesign(~few, weights = ~w, data = gbsg), family = quasibinomial, control = exact), -1)
out$weighted_cox <- fit_of(coxph(Surv(months, status) ~ risk_3y + stage + strata(many), gbsg, weights = w, robust = TRUE, control = tight))
area <- concordance(status ~ risk_3y, gbsg, weights = w, influence = 1)
# DeLong's variance is the infinitesimal jackknife with n / (n - 1) in each outcome.
size <- ave(gbsg$status, gbsg$status, FUN = length)
out$weighted_auc <- list(auc = area$concordance, se = sqrt(sum(area$dfbeta^2 * size / (size - 1))), plain_se = sqrt(area$var))
index <- concordance(Surv(months, status) ~ risk_3y, gbsg, weights = w, reverse = TRUE)
out$weighted_c <- list(c = index$concordance, se = sqrt(index$var))
for (ids in list(~1, ~few)) {
  ppv <- svyciprop(~status, svydesign(ids, weights = ~w, data = subset(gbsg, high == 1)), method = "beta")
  out$weighted_ppv <- c(out$weighted_ppv, ppv, confint(ppv))
}
line <- svyglm(status ~ qlogis(risk_3y), design, family = quasibinomial, control = exact)
level <- svyglm(status ~ offset(qlogis(risk_3y)), design, family = quasibinomial, control = exact)
out$weighted_calibration <- c(coef(level), SE(level), coef(line)[2], SE(line)[2], svymean(~I((status - risk_3y)^2), design))
moments <- svymean(~a + b + aa + bb + ab, update(design, a = risk_3y, b = size, aa = risk_3y^2, bb = size^2, ab = risk_3y * size))
z <- svycontrast(moments, quote(log((1 + (ab - a * b) / sqrt((aa - a^2) * (bb - b^2))) / (1 - (ab - a * b) / sqrt((aa - a^2) * (bb - b^2)))) / 2))
out$weighted_correlation <- tanh(c(coef(z), confint(z)))
curve <- summary(survfit(Surv(months, status) ~ 1, gbsg, weights = w, id = pid, robust = TRUE, conf.type = "log-log"), times = c(12, 36, 60))
out$weighted_survival <- curve[c("surv", "std.err", "lower", "upper")]
curve <- summary(survfit(Surv(months, factor(cause)) ~ 1, melanoma, weights = w, id = id), times = c(12, 36, 60))
out$weighted_incidence <- list(estimate = curve$pstate[, 2], se = curve$std.err[, 2])
# Whole-number weights are copies of a row, for the estimate.
copies <- melanoma[rep(seq_len(nrow(melanoma)), melanoma$w), ]
out$weighted_fine_gray <- unname(cmprsk::crr(copies$time, copies$cause, copies[c("thickness", "ulcer")], gtol = 1e-12)$coef)

## A horizon
at_horizon <- function(d, scores, horizon, ...) {
  found <- Score(scores, Hist(t, state) ~ 1, d, times = horizon, cause = 1, null.model = FALSE, ...)
  list(auc = found$AUC$score$AUC, se = found$AUC$score$se, difference = -found$AUC$contrasts$delta.AUC,
       difference_se = found$AUC$contrasts$se, brier = found$Brier$score$Brier[1], brier_se = found$Brier$score$se[1])
}
g <- transform(gbsg, t = months, state = status)
m <- transform(melanoma, t = months, state = cause)
out$horizon_gbsg <- at_horizon(g, list(a = g$risk_3y, b = g$size_rank / 4), 36)
out$horizon_melanoma <- at_horizon(m, list(a = m$risk, b = m$t_rank / 5), 96)
# Without tied times.
u <- transform(g, t = rfstime + pid / 1e4)
band <- ceiling(rank(u$risk_3y) * 6 / nrow(u))
weight <- unsplit(lapply(split(u, band), function(d) {
  followed <- prodlim(Surv(t, state) ~ 1, d, reverse = TRUE)
  ifelse(d$t > 1095, 1 / predict(followed, times = 1095), d$state / stepfun(followed$time, c(1, followed$surv), right = TRUE)(d$t))
}), band)
out$horizon_banded <- concordance(as.numeric(t <= 1095) ~ risk_3y, u[weight > 0, ], weights = weight[weight > 0])$concordance
uno <- concordance(Surv(t, state) ~ risk_3y, u, reverse = TRUE, timewt = "n/G2", ymax = 1095)
out$uno <- list(c = uno$concordance, se = sqrt(uno$var))
out$uno_tied <- concordance(Surv(t, state) ~ risk_3y, g, reverse = TRUE, timewt = "n/G2", ymax = 36)$concordance
v <- transform(m, t = time + id / 1e3)
out$uno_competing <- pec::cindex(list(a = matrix(v$risk)), Hist(t, state) ~ 1, v, eval.times = 2900, cause = 1, verbose = FALSE)$AppCindex$a
incidence <- function(d) summary(survfit(Surv(t, factor(state, 0:2)) ~ 1, d), times = 96, extend = TRUE)$pstate[, 2]
out$horizon_net_benefit <- sapply(c(0.15, 0.3, 0.5), function(p) {
  rate <- incidence(subset(m, risk >= p))
  mean(m$risk >= p) * (rate - (1 - rate) * p / (1 - p))
})
followed <- prodlim(Surv(t, state > 0) ~ 1, m, reverse = TRUE)
known <- transform(m, y = t <= 96 & state == 1, w = ifelse(t > 96, 1 / predict(followed, times = 96),
                   (state > 0) / stepfun(followed$time, c(1, followed$surv), right = TRUE)(t)))
line <- svyglm(y ~ qlogis(risk), svydesign(~1, weights = ~w, data = subset(known, w > 0)), family = quasibinomial, control = exact)
out$horizon_calibration <- c(incidence(m), coef(line)[2], SE(line)[2])

## Staging criteria, and the gain from adding the score
staged <- glm(status ~ stage, binomial, gbsg, control = exact)
low <- binom.test(sum(gbsg$status & gbsg$size_rank < 2), sum(gbsg$status))
out$criteria <- c(staged$null.deviance - staged$deviance, low$estimate, low$conf.int, exp(coef(staged)[-1]))
held_out <- function(fit) unsplit(lapply(0:4, function(k) predict(fit(subset(gbsg, part != k)), subset(gbsg, part == k))), gbsg$part)
within_parts <- function(x) {
  each <- sapply(split(data.frame(y = gbsg$status, x = round(x, 10)), gbsg$part), function(d) c(concordance(y ~ x, d)$concordance, sum(d$y) * mean(1 - d$y)))
  weighted.mean(each[1, ], each[2, ])
}
predictors <- lapply(c(status ~ stage, status ~ risk_3y + stage), function(f) held_out(function(d) glm(f, binomial, d, control = exact)))
out$gain <- sapply(predictors, within_parts)
bands <- lapply(predictors, function(x) findInterval(plogis(x), c(0.35, 0.55)))
out$reclassification <- as.vector(t(table(factor(bands[[1]], 0:2), factor(bands[[2]], 0:2))))
out$gain_timed <- sapply(c(Surv(months, status) ~ stage, Surv(months, status) ~ risk_3y + stage), function(f) {
  x <- held_out(function(d) coxph(f, d, control = tight, model = TRUE))
  concordance(Surv(months, status) ~ round(x, 10) + strata(part), gbsg, reverse = TRUE)$concordance
})

## Imputation
pooled <- pool.scalar(c(0.42, 0.51, 0.38, 0.47, 0.55), c(0.011, 0.012, 0.010, 0.013, 0.012), n = 60, k = 1)
out$rubin <- c(pooled$qbar, sqrt(pooled$t), pooled$df, pooled$fmi)
# This part is random. The test allows for the error of 200 imputations on each side.
gaps <- transform(gbsg[c("status", "risk_3y", "size", "grade")],
                  size = ifelse(gbsg$pid %% 3 == 0 & gbsg$status == 1, NA, size), grade = ifelse(gbsg$pid %% 4 == 0, NA, grade))
pooled <- summary(pool(with(mice(gaps, m = 200, method = "pmm", seed = 1, printFlag = FALSE), glm(status ~ size + grade, binomial))))
out$mice <- list(coef = pooled$estimate[-1], se = pooled$std.error[-1])

## Study size
sizes <- function(...) { capture.output(found <- pmsampsize(...)); unname(found$results_table[, 1]) }
both <- glm(status ~ risk_3y + stage, binomial, gbsg, control = exact)
adjusted <- function(statistic) (1 - exp(-statistic / nrow(gbsg))) * (1 - 3 / statistic)
out$riley <- sizes("b", csrsquared = adjusted(both$null.deviance - both$deviance), parameters = 3, prevalence = mean(gbsg$status))
both <- coxph(Surv(months, status) ~ risk_3y + stage, gbsg, control = tight)
out$riley_timed <- sizes("s", csrsquared = adjusted(2 * diff(both$loglik)), parameters = 3, timepoint = 36,
                         rate = sum(gbsg$status) / sum(gbsg$months), meanfup = mean(gbsg$months))
curves <- lapply(gbsg[c("risk_3y", "size_rank")], function(x) roc(gbsg$status, x, levels = 0:1, direction = "<"))
z <- roc.test(curves[[1]], curves[[2]], method = "delong")$statistic
out$events_needed <- unname(ceiling(sum(gbsg$status) * ((qnorm(0.975) + qnorm(0.8)) / z)^2))

out$versions <- sapply(c("base", "survival", "survey", "riskRegression", "pec", "cmprsk", "mice", "pmsampsize", "pROC"),
                       function(name) as.character(packageVersion(name)), simplify = FALSE)
rows <- sprintf('  "%s": %s', names(out), sapply(out, function(x) toJSON(if (is.list(x)) x else unname(x), digits = 10, auto_unbox = TRUE)))
writeLines(c("{", paste(rows, collapse = ",\n"), "}"), "designs.json")
