#!/usr/bin/env bash
# The paper's own recipe: a BERT-base bi-encoder trained as DPR, DrFact with T = 3 over its
# vectors, and a BERT-large re-ranker over 500 answers. It wants a GPU.
#
#   drfact fetch --out data
#   experiments/paper.sh data/GenericsKB-Best.tsv.gz data/opencsr/gkb_best.vocab.txt data/opencsr out
#
# To try it on a CPU, pass a slice of the corpus and of the questions, and lower the variables.
# Run it again to resume.
set -euo pipefail
corpus=$1 vocab=$2 questions=$3 out=$4
: "${EPOCHS:=10}" "${RERANKER_EPOCHS:=3}" "${RERANKER_BATCH:=8}" "${RERANK_TOP:=500}"

dev=("$questions"/*/linked_dev.jsonl*)
labels=(--data "$questions"/*/linked_train.jsonl* --exclude "${dev[@]}")
index=(drfact index "$corpus" --no-split --vocab "$vocab" --preset paper)
rates=(--encoder-learning-rate 3e-5 --batch-size 24 --epochs "$EPOCHS")
unfinished() { [[ ! -e $out/$1/manifest.json ]]; }

unfinished bert && "${index[@]}" --out "$out/bert" --encoder google-bert/bert-base-uncased \
  --pooling cls
unfinished dpr && drfact pretrain --index "$out/bert" --out "$out/dpr" "${labels[@]}" "${rates[@]}"
unfinished index && "${index[@]}" --out "$out/index" --encoder "$out/dpr" --reuse "$out/bert"
unfinished drfact && drfact train --index "$out/index" --out "$out/drfact" "${labels[@]}" \
  "${rates[@]}" --learning-rate 3e-5 --evidence-weight 1
unfinished reranker && drfact train --method reranker --index "$out/index" --base "$out/drfact" \
  --out "$out/reranker" --encoder google-bert/bert-large-uncased "${labels[@]}" \
  --encoder-learning-rate 1e-5 --epochs "$RERANKER_EPOCHS" --batch-size "$RERANKER_BATCH"

evaluate=(drfact evaluate --index "$out/index" --data "${dev[@]}")
"${evaluate[@]}" --method dpr
"${evaluate[@]}" --model "$out/drfact"
"${evaluate[@]}" --model "$out/drfact" --rerank "$out/reranker" --rerank-top "$RERANK_TOP"
