"""What titles and proper names add to the default preset's log-weights.

A title says what a fact is about far more surely than its wording does, and a name is a surer
bridge than a common noun that is as rare. The weights are fixed, and each is scaled by the
concept's rarity. A corpus with no titles and a given vocabulary gets nothing from them.
"""

from drfact.compute.compiled import inlined
from drfact.index.mentions import TITLE

TITLE_WEIGHT, NAME_WEIGHT = 6.0, 4.0
FADE = 0.25  # Of a bridge's worth, for each link before it. Else chains of names would never end.
FAVOUR_KEPT = 0.5  # Of that worth, in the read-out: a fact may be worth finding, and not answer.


@inlined
def worth(rarity: float, named: bool, subject: int, nested: int) -> float:
    """Of one mention. `subject` and `nested` are as in `Mentions.spans`."""
    if subject == TITLE:
        return TITLE_WEIGHT * rarity
    return NAME_WEIGHT * rarity if named and not nested else 0.0
