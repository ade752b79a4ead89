"""A trained model screening flows inside a scan."""

import os
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from seawall import addresses
from seawall.engine.screened import Screened
from seawall.errors import SeawallError
from seawall.learn import Model, load_model
from seawall.learn.context import with_features
from seawall.learn.features import FEATURES
from seawall.results import Incident, Notice, moment
from seawall.words import count, some

SURE = 0.8
"""Only a score above this counts towards an incident. The default spends its false alarms just above a half."""


class Screen:
    def __init__(self, model: Model | str | os.PathLike[str]) -> None:
        self._model = model if isinstance(model, Model) else load_model(os.fspath(model))
        if lacking := [name for name in self._model.columns if name not in FEATURES]:
            raise SeawallError(
                f"the model needs columns that traffic records lack: {', '.join(lacking)}."
                " To scan with a model, train it on labelled flows"
            )

    def flag(
        self, batches: Callable[[], Iterable[pl.DataFrame]], screened: Screened
    ) -> Iterator[pl.DataFrame]:
        """Whole minutes of flows, each flow with its verdict."""
        for flows, features in with_features(batches):
            verdicts = self._model.verdicts(features)
            screened.note(flows, features, verdicts)
            yield flows.with_columns(flagged=verdicts["score"] > SURE)

    def explained(self, incidents: list[Incident], screened: Screened) -> list[Incident]:
        """The model's incidents also say what drove its verdicts, and what a multi-class model took them for."""
        flagged = {
            it.id: mine
            for it in incidents
            if it.kind == "model"
            and len(screened.flagged)
            and len(
                mine := screened.flagged.filter(
                    addresses.within(pl.col("dst"), addresses.networks([it.target]))
                )
            )
        }
        if not flagged:
            return incidents
        rows = [mine.sort("flows", "label").tail(1)["features"].struct.unnest() for mine in flagged.values()]
        # A model that keeps no sample needs ordinary rows to set these against.
        rows += [screened.sample.drop("rank")] if self._model.sample is None else []
        reasons = dict(zip(flagged, self._model.reasons(pl.concat(rows)), strict=False))

        def told(incident: Incident) -> Incident:
            labels = flagged[incident.id].group_by("label").agg(pl.sum("flows"))
            commonest = labels.sort("flows", "label", descending=(True, False))["label"].to_list()
            first, *rest = incident.evidence
            names = [f"it calls them {some(commonest)}"] if self._model.multiclass else []
            why = f"in the flow that it is surest of: {reasons[incident.id]}"
            return incident.model_copy(update={"evidence": [first, *names, why, *rest]})

        return [told(it) if it.id in flagged else it for it in incidents]

    def notices(self, incidents: list[Incident], screened: Screened) -> list[Notice]:
        """One notice for the verdicts that stand alone."""
        if screened.flagged.is_empty():
            return []
        targets = addresses.networks(it.target for it in incidents if it.peak.packets_per_s)
        lone = screened.flagged.filter(~addresses.within(pl.col("dst"), targets)).sort("dst")
        if lone.is_empty():
            return []
        start, end = lone.select(pl.min("start").cast(pl.Int64), pl.max("end").cast(pl.Int64)).row(0)
        hosts = addresses.spell(lone["dst"].unique(maintain_order=True)).to_list()
        evidence = [
            f"the model flagged {count(int(lone['flows'].sum()), 'flow')} to {some(hosts, 5)}",
            "they are few, scattered or doubtful, and every model errs now and then",
        ]
        target = addresses.covering(lone["dst"][0], lone["dst"][-1])
        return [
            Notice(
                id="model",
                kind="model",
                target=target,
                start=moment(start),
                end=moment(end),
                evidence=evidence,
            )
        ]

    def gaps(self, screened: Screened) -> list[str]:
        if screened.sample.is_empty():
            return []
        unseen = sorted(set(self._model.columns) - set(screened.columns))
        lacks = f"this input lacks {some(unseen, 8)}, which the model was trained on, so it may err more"
        return [lacks] if unseen else self._model.drift(screened.sample)
