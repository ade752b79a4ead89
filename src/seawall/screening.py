"""A trained model screening flows inside a scan."""

import os
from collections import Counter

import polars as pl

from seawall import addresses
from seawall.detect.families.verdicts import LEAST_FLAGGED
from seawall.errors import SeawallError
from seawall.learn import Model, load_model
from seawall.learn.features import FEATURES, flow_features
from seawall.results import Incident, Notice, moment
from seawall.words import count, some


class Screen:
    def __init__(self, model: Model | str | os.PathLike[str]) -> None:
        self._model = model if isinstance(model, Model) else load_model(os.fspath(model))
        if lacking := [name for name in self._model.columns if name not in FEATURES]:
            raise SeawallError(
                f"the model needs columns that traffic records lack: {', '.join(lacking)}."
                " To scan with a model, train it on labelled flows"
            )
        self._unseen = set(self._model.columns)
        self._flagged = pl.DataFrame()

    def flag(self, flows: pl.DataFrame) -> pl.DataFrame:
        features = flow_features(flows)
        self._unseen -= {name for name in self._unseen if features[name].count()}
        verdicts = self._model.verdicts(features)
        flows = flows.with_columns(flagged=verdicts["attack"] == 1)
        flagged = flows.select("dst", "start", "end", label=verdicts["label"], flows=pl.lit(1, pl.Int64))
        flagged = pl.concat([self._flagged, flagged.filter(flows["flagged"])], how="diagonal")
        self._flagged = flagged.group_by("dst", "label").agg(pl.min("start"), pl.max("end"), pl.sum("flows"))
        return flows

    def explained(self, incidents: list[Incident]) -> list[Incident]:
        """Add to each of the model's incidents what a multi-class model took it for."""
        for incident in incidents:
            if incident.kind == "model" and self._model.multiclass:
                mine = self._flagged.filter(
                    pl.col("dst") == addresses.literal(addresses.number(incident.target))
                )
                labels = Counter(dict(mine.sort("label").select("label", "flows").iter_rows()))
                incident.evidence.insert(
                    1, f"it calls them {some([label for label, _ in labels.most_common()])}"
                )
        return incidents

    def notices(self) -> list[Notice]:
        """One notice for the verdicts that stand alone."""
        if self._flagged.is_empty():
            return []
        lone = self._flagged.filter(pl.sum("flows").over("dst") < LEAST_FLAGGED).sort("dst")
        if lone.is_empty():
            return []
        start, end = lone.select(pl.min("start").cast(pl.Int64), pl.max("end").cast(pl.Int64)).row(0)
        hosts = addresses.spell(lone["dst"].unique(maintain_order=True)).to_list()
        evidence = [
            f"the model flagged {count(int(lone['flows'].sum()), 'flow')} to {some(hosts, 5)}",
            f"no host got {LEAST_FLAGGED} of them, and every model errs now and then",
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

    def gaps(self) -> list[str]:
        if not self._unseen:
            return []
        return [
            f"this input lacks {some(sorted(self._unseen), 8)}, which the model was trained on, so it may err more"
        ]
