"""Refusing a study in which something that was learnt beforehand has met a test patient."""

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.seen import Seen, already_seen
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import pretraining_seen

OUTSIDE = "outside"
SEARCH_REMEDY = (
    "Leave out its best.yaml and use --tune N, which searches inside each fold; or test only on a centre "
    "that `cscc tune` left out, with --test-centre."
)
ENCODER_REMEDY = "Pre-train with --test-centre or --splits, and give the same option here."
MODEL_REMEDY = (
    "Name patients that it has not seen, with --test-centre or --splits, or in a table of their own. If "
    "these are other people with the same ids, give this cohort its own name with --set table.name=NAME."
)


def refuse_earlier_learning(
    cohort: Cohort, tested: set[str], settings: Settings, of_bags: Seen | None
) -> None:
    """Check tuned settings, and the encoder: that of ready-made bags (`of_bags`), or else `backbone`."""
    Seen.from_json(settings.tuned_on).refuse(
        cohort, tested, "The search that chose these settings", SEARCH_REMEDY
    )
    if of_bags is None:
        pretraining_seen(settings).refuse(cohort, tested, f"The encoder {settings.backbone}", ENCODER_REMEDY)
    else:
        of_bags.refuse(cohort, tested, "The encoder of these bags", ENCODER_REMEDY)


def check_reference(cohort: Cohort, tested: set[str], settings: Settings) -> None:
    """An image does not say whose tissue it shows, so the user must."""
    reference, origin = settings.stain.reference, settings.validation.reference_from
    if not tested or reference is None or settings.stain.method == "none" or origin == OUTSIDE:
        return
    if origin is None or origin not in set(cohort.rows.patient_id):
        unknown = "" if origin is None else f"The cohort has no patient {origin!r}. "
        raise InputError(
            f"{unknown}Colours are fitted to {reference}, so it must not show a test patient's "
            f"tissue. Say whose it is with --set validation.reference_from=PATIENT_ID, or ={OUTSIDE} if it "
            "is from nobody in this cohort; or leave out stain.reference to use the published one."
        )
    if origin in tested:
        raise already_seen(
            f"The stain reference {reference}",
            {origin},
            "Take it from a patient who is never tested, or leave out stain.reference to use the "
            "published one.",
        )
