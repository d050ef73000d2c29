"""Describe OpenCSR's dev sets: the single-hop share, and agreement with `drfact convert`."""

import argparse
import json
from pathlib import Path

import numpy as np

from drfact.baselines.retrievers import FACTS
from drfact.evaluation.convert import convert
from drfact.evaluation.questions import Question, read_questions, set_name
from drfact.index.index import Index


def is_single_hop(index: Index, question: Question) -> bool:
    """Whether one of BM25's first facts holds a concept of the question and one of the answer."""
    mentions = index.mentions
    asked = set(mentions.linked(question.text))
    answers = {mentions.find(answer) for answer in question.answers}
    (facts,), _ = index.bm25.search(mentions.content_terms(question.text)[None], FACTS)
    rows = (set(mentions.concepts.row(fact).tolist()) for fact in facts[facts >= 0])
    return any(row & asked and row & answers for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True)
    parser.add_argument("--vocab", required=True, type=Path)
    parser.add_argument("--data", required=True, nargs="+", type=Path)
    parser.add_argument("--exams", required=True, nargs="+", type=Path, help="their originals")
    options = parser.parse_args()
    index = Index(options.index)
    ours = {
        record["_id"]: {concept["name"] for concept in record["all_answer_concepts"]}
        for record in convert(options.exams, options.vocab)
    }
    for path in options.data:
        questions = read_questions(path)
        shares = {"single_hop": [is_single_hop(index, question) for question in questions]}
        if pairs := [(ours[q.id], set(q.answers)) for q in questions if q.id in ours]:
            shares["converted"] = [question.id in ours for question in questions]
            shares["same_concepts"] = [a == b for a, b in pairs]
            shares["a_concept_in_common"] = [bool(a & b) for a, b in pairs]
        figures = {name: round(100 * np.mean(values), 1) for name, values in shares.items()}
        print(json.dumps({"set": set_name(path)} | figures))


if __name__ == "__main__":
    main()
