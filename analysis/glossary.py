"""Plain meanings of the terms that a first screen may use. A page explains those that its own does."""

import re

# Term: the pattern that finds it, and its meaning. A meaning uses no other term.
TERMS = {
    "AUC": (
        r"\bAUCs?\b",
        "How often a case with the outcome is ranked above one without it. 0.5 is a coin toss; 1 is perfect.",
    ),
    "C-index": (
        r"\bC-index",
        "How often, of two cases, the one whose event came sooner is ranked higher. 0.5 is a coin toss; 1 is "
        "perfect.",
    ),
    "Macro F1": (
        r"\bF1\b",
        "From 0 to 1. It is high only if every class, rare or common, is both found and seldom given "
        "wrongly.",
    ),
    "Kappa": (r"\b[Kk]appa\b", "Agreement beyond chance: 0 is none, and 1 is perfect."),
    "95% CI": (
        r"\bCI\b|95% interval",
        "Confidence interval: the range of true values that fit these data.",
    ),
    "p": (r"\bp [=<]|\bp-values?\b", "How often luck alone would give a difference as large as this one."),
    "Sensitivity": (r"\b[Ss]ensitivity\b", "The share of cases with the outcome that were called high risk."),
    "Specificity": (
        r"\b[Ss]pecificity\b",
        "The share of cases without the outcome that were called low risk.",
    ),
    "Hazard ratio": (r"\b[Hh]azard ratio", "How many times faster events come in one group than in another."),
    "Censoring": (r"\b[Cc]ensor", "Follow-up that ended before any event, so that the outcome is not known."),
    "Cut-off": (r"\b[Cc]ut-offs?\b", "The score above which the model makes its call."),
    "Fold": (
        r"\b[Ff]olds?\b",
        "One round of testing: a model learns from some patients and is tested on others.",
    ),
    "Held out": (r"\b[Hh]eld[- ]out\b", "Kept from the model while it learnt."),
    "Tile": (r"\b[Tt]iles?\b", "One of the small squares into which a slide is cut."),
    "Area model": (r"\b[Aa]rea model", "The first step, which picks the parts of a slide that show tumour."),
    "Outline": (r"\b[Oo]utlines?\b", "A border drawn around the tumour on a slide."),
    "Encoder": (
        r"\b[Ee]ncoder",
        "The network that turns a piece of a slide into numbers. A frozen one is not retrained.",
    ),
    "Features": (r"\b[Ff]eatures\b", "The numbers that describe a piece of a slide to a model."),
    "Bag": (r"\b[Bb]ags?\b", "A file of numbers that stands for one slide."),
    "Ridge model": (r"\b[Rr]idge\b", "A simple linear model of a slide's average look, used as a yardstick."),
    "Attention network": (
        r"\b[Aa]ttention network",
        "A model that learns which parts of a slide to give most weight.",
    ),
    "Epoch": (r"\b[Ee]pochs?\b", "One pass of learning through the training data."),
    "Loss": (r"\b[Ll]oss\b(?! to)", "A model's error as it learns. Lower is better."),
    "Trial": (r"\b[Tt]rials?\b", "One set of settings, trained and scored."),
    "Prevalence": (r"\b[Pp]revalence", "The share of cases that have the outcome."),
    "Borderline": (
        r"\b[Bb]orderline\b",
        "A score near the middle of the scale, which says little either way.",
    ),
    "Stain normalisation": (r"\b[Ss]tain normalis", "Adjusting each slide's colours to a common standard."),
    "cSCCNet": (r"\bcSCCNet\b", "A published method that finds the tumour on a slide, then rates its risk."),
    "RACR-MIL": (r"\bRACR-MIL\b", "A published method that grades a slide. Brackets name the parts used."),
    "ABMIL, CLAM and the like": (
        r"\b(ABMIL|CLAM|DSMIL|TransMIL|Patch-?GCN)|[Aa]ttention",
        "Networks that learn which parts of a slide to weigh most.",
    ),
    "ResNet, ImageNet": (
        r"ResNet|ImageNet",
        "A standard image network, and the everyday photographs it learnt from.",
    ),
    "NesT, DINO": (r"\bNesT\b|\bDINO\b", "An image network, and a way to train it without any outcomes."),
    "AJCC8": (r"\bAJCC8\b", "T stage of the American Joint Committee on Cancer, 8th edition."),
    "UICC8": (r"\bUICC8\b", "T stage of the Union for International Cancer Control, 8th edition."),
    "BWH": (r"\bBWH\b", "T stage of the Brigham and Women's Hospital."),
    "BAD": (r"\bBAD\b", "Risk group of the British Association of Dermatologists."),
    "NCCN": (r"\bNCCN\b", "Risk group of the US National Comprehensive Cancer Network."),
    "Erasmus MC": (r"\bErasmus MC\b", "A published model of the risk of metastasis, from clinical findings."),
}


def terms_in(words: str) -> dict[str, str]:
    """The terms that `words` use, with their meanings."""
    return {term: meaning for term, (pattern, meaning) in TERMS.items() if re.search(pattern, words)}
