"""The Graph-of-Thought reasoner (Yao et al., 2023), which answers multiple-choice problems.

It has two stages, each a T5. The first writes a rationale, and the second uses that to choose an
option. Both can also read a graph of their input, and an image. Retrieval does not depend on this
package. See docs/reasoner.md.
"""

from typing import TYPE_CHECKING

from drfact.common.lazy import lazily

if TYPE_CHECKING:
    from drfact.got.evaluation import evaluate as evaluate
    from drfact.got.explanation import Explanation as Explanation
    from drfact.got.explanation import explain as explain
    from drfact.got.explanation import with_facts as with_facts
    from drfact.got.formats import read_problems as read_problems
    from drfact.got.graph import ThoughtGraph as ThoughtGraph
    from drfact.got.problems import Problem as Problem
    from drfact.got.reasoner import Reasoner as Reasoner
    from drfact.got.reasoner import Reasoning as Reasoning
    from drfact.got.training import train as train
    from drfact.got.training import unseen as unseen

__getattr__ = lazily(
    __name__,
    {
        "evaluation": ["evaluate"],
        "formats": ["read_problems"],
        "graph": ["ThoughtGraph"],
        "problems": ["Problem"],
        "explanation": ["Explanation", "explain", "with_facts"],
        "reasoner": ["Reasoner", "Reasoning"],
        "training": ["train", "unseen"],
    },
)
