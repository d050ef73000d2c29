#!/usr/bin/env bash
# The paper's scale: FLAN-T5 base for 100 epochs, with and without the graph. It wants a GPU.
#
#   experiments/got/full.sh AQUA_FOLDER SCIENCEQA_FOLDER OUT
#
# The first has train.json and test.json, and the second problems.json, captions.json and images/.
# Set T5=google/flan-t5-large for the larger size. Run it again to resume.
set -euo pipefail
aqua=$1 science=$2 out=$3
: "${T5:=google/flan-t5-base}" "${EPOCHS:=100}"

recipe=(--t5 "$T5" --epochs "$EPOCHS" --learning-rate 5e-5 --batch-size 32 --dropout 0.1
  --gold-rationales --rationale-tokens 512 --node-tokens 512 --checkpoint-seconds 900)
scienceqa=(--data "$science/problems.json" --captions "$science/captions.json"
  --images "$science/images" --lectures)

for kind in graph no-graph; do
  drfact got train --data "$aqua/train.json" --exclude "$aqua/test.json" \
    --out "$out/aqua-$kind" "--$kind" "${recipe[@]}"
  drfact got evaluate --data "$aqua/test.json" --reasoner "$out/aqua-$kind"
  drfact got train "${scienceqa[@]}" --out "$out/scienceqa-$kind" "--$kind" "${recipe[@]}"
  drfact got evaluate "${scienceqa[@]}" --reasoner "$out/scienceqa-$kind"
done
