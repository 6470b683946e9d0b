"""Refusing a study in which something that was learnt beforehand has met a test patient."""

from collections.abc import Sequence

import pandas as pd

from cohorts.errors import InputError
from cohorts.seen import Fingerprints, Seen, already_seen
from cohorts.splits import Fold
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import pretraining_seen

OUTSIDE = "outside"


def refuse_leaks(
    cohort: pd.DataFrame,
    folds: Sequence[Fold],
    settings: Settings,
    fingerprints: Fingerprints,
    bags_seen: Seen | None = None,
) -> None:
    """Check what every fold shares: tuned settings, a pre-trained encoder and the stain reference.

    With ready-made bags `backbone` plays no part, and `bags_seen` is whom their own encoder learnt from.
    """
    encoder, encoder_seen = "The encoder of these bags", bags_seen
    if encoder_seen is None:
        encoder, encoder_seen = f"The encoder {settings.backbone}", pretraining_seen(settings)
    tested = {patient for fold in folds for patient in fold.test}
    earlier = {
        "The search that chose these settings": (
            Seen.from_json(settings.tuned_on),
            "Leave out its best.yaml and use --tune N, which searches inside each fold; or test only on a "
            "centre that `cscc tune` left out, with --test-centre.",
        ),
        encoder: (
            encoder_seen,
            "Pre-train with --test-centre or --splits, and give the same option here.",
        ),
    }
    for what, (seen, remedy) in earlier.items():
        seen.refuse(cohort, fingerprints, settings.table.name, what=what, test=tested, remedy=remedy)
    check_reference(cohort, tested, settings)


def refuse_seen(
    seen: Seen,
    cohort: pd.DataFrame,
    fingerprints: Fingerprints,
    settings: Settings,
    what: str = "The model",
    test: Sequence[str] | None = None,
) -> None:
    """Check a frozen model. Pass the whole cohort, and the `test` patients if they are not all of it."""
    remedy = (
        "Name patients that it has not seen, with --test-centre or --splits, or in a table of their own. If "
        "these are other people with the same ids, give this cohort its own name with --set table.name=NAME."
    )
    seen.refuse(cohort, fingerprints, settings.table.name, what=what, test=test, remedy=remedy)


def check_reference(cohort: pd.DataFrame, tested: set[str], settings: Settings) -> None:
    """An image does not say whose tissue it shows, so the user must."""
    reference, origin = settings.stain.reference, settings.validation.reference_from
    if reference is None or settings.stain.method == "none" or origin == OUTSIDE:
        return
    if origin is None or origin not in set(cohort.patient_id):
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
