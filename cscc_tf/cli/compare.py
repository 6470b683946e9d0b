from pathlib import Path
from typing import Annotated, Any

import typer

from cscc_tf.cli.common import Config, Out, Overwrite, Set, conclude, settings_from


def _column(about: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar="COL", help=about, rich_help_panel="Columns ('none' turns a default off)"
    )


def _columns(about: str) -> Any:
    return typer.Option(metavar="COL,...", help=about)


def _names(values: list[str] | None) -> str | None:
    return ",".join(values) if values else None


def command(
    table: Annotated[Path, typer.Argument(help="A table with a score and an outcome, such as a CSV file.")],
    out: Out,
    outcome: Annotated[str, typer.Option(metavar="COL", help="The outcome: yes or no.")] = "metastasis",
    score: Annotated[str, typer.Option(metavar="COL", help="The score. Higher means higher risk.")] = "score",
    against: Annotated[list[str] | None, _columns("Comparators. Default: the stages in the table.")] = None,
    adjust: Annotated[list[str] | None, _columns("Fit the score together with all of these.")] = None,
    covariates: Annotated[list[str] | None, _columns("Also describe and test these by outcome.")] = None,
    subgroups: Annotated[list[str] | None, _columns("Assess the score within each level of these.")] = None,
    cutoff: Annotated[
        float | None, typer.Option("--cutoff", "--cut-off", help="A score above this is high risk.")
    ] = None,
    prevalence: Annotated[
        list[float] | None, typer.Option(help="For predictive values, such as 0.02. Repeatable.")
    ] = None,
    horizon: Annotated[
        list[float] | None,
        typer.Option(metavar="MONTHS", help="Also judge the score at this time. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if the workbook has several.")] = None,
    clinical: Annotated[
        Path | None, typer.Option(help="A second table, whose columns are joined on.")
    ] = None,
    on: Annotated[
        str | None, typer.Option(metavar="COL", help="The id that both tables have. Default: tumour_id.")
    ] = None,
    call: Annotated[str | None, _column("High or low risk. Default: call.")] = None,
    patient: Annotated[str | None, _column("Rows of one patient are a cluster. Default: patient_id.")] = None,
    centre: Annotated[str | None, _column("The hospital. Default: centre.", "--centre", "--center")] = None,
    fold: Annotated[str | None, _column("Which model scored the row. Default: fold.")] = None,
    tiles: Annotated[str | None, _column("The tumour's tile count. Default: n_roi.")] = None,
    time: Annotated[
        str | None,
        _column("Time to the event or to last contact. Default: months_to_metastasis, followup_months."),
    ] = None,
    death: Annotated[str | None, _column("Death, as a competing event. Default: died.")] = None,
    matched: Annotated[
        str | None, _column("The set of a case and its controls. Default: matched_set.")
    ] = None,
    weights: Annotated[str | None, _column("Sampling weights. Default: sampling_weight.")] = None,
    xlsx: Annotated[bool, typer.Option("--xlsx", help="Also write all tables as one workbook.")] = False,
    png: Annotated[bool, typer.Option("--png", help="Also write each plot as a 300 dpi PNG.")] = False,
    config: Config = None,
    overrides: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether a score beats staging and adds to it. Needs no slides."""
    from cscc_tf.commands.compare import compare

    formats = {f"statistics.{name}": True for name, wanted in (("xlsx", xlsx), ("png", png)) if wanted}
    result = compare(
        table,
        out=out,
        outcome=outcome,
        score=score,
        against=_names(against),
        adjust=_names(adjust),
        covariates=_names(covariates),
        subgroups=_names(subgroups),
        call=call,
        cutoff=cutoff,
        patient=patient,
        centre=centre,
        fold=fold,
        tiles=tiles,
        time=time,
        death=death,
        matched=matched,
        weights=weights,
        horizon=horizon or None,
        sheet=sheet,
        prevalence=prevalence or None,
        clinical=clinical,
        on=on,
        settings=settings_from(config, overrides).updated(formats),
        overwrite=overwrite,
    )
    conclude(result)
