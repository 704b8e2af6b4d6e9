"""What the `cbm` and `summaries` encoders end as, whatever the recipe: a short list of terms."""

from collections.abc import Sequence

import pandas as pd

from clinzoo.concepts.network import term_network
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.concepts.table import concept_table, with_readout
from clinzoo.encoders.base import Encoder


class TermEncoder(Encoder):
    """Its final network is built from the rows of concepts.csv.

    Attributes:
        curve: The AUROC by number of terms.
    """

    selects_terms = True
    curve: pd.DataFrame | None = None

    def keep(self, model: TermModel, features: pd.DataFrame, names: Sequence[str] = ()) -> Readout:
        """Makes `network` compute the model's encoding, and returns the head's weights on that."""
        self.terms = concept_table(model, features, self.schema, names)
        self.network = term_network(self.terms, self.schema, model.concepts * model.squashed)
        return model.readout_on_encoding()

    def tables(self, readout: Readout | None) -> dict[str, pd.DataFrame]:
        concepts = with_readout(self.terms, readout) if readout else self.terms
        return {"concepts": concepts} | ({} if self.curve is None else {"selection": self.curve})
