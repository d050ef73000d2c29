# make bench       times drfact beside its peers, and rewrites experiments/bench/results.*
# It takes the variables of `make experiments`, and:
#   SIZES   corpus sizes (default: 10,000, 100,000, the whole corpus, and 1,025,413)
#   PARTS   redo only these parts, such as "answering training"
BENCH := experiments/bench
TRAIN = $(QUESTIONS)/*/linked_train.jsonl*

$(VENV)/.peers: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[oracle,plots]"
	touch $@

bench: $(call model,default) $(VENV)/.peers
	$(BIN)/python $(BENCH)/run.py --corpus $(CORPUS) --vocab $(VOCAB) --dev $(DEV) --train $(TRAIN) \
		--model $(<D) --work $(RUNS)/bench --out $(BENCH)/results.json \
		$(if $(SIZES),--sizes $(SIZES)) $(if $(PARTS),--parts $(PARTS))
	$(BIN)/python $(BENCH)/report.py $(BENCH)/results.json
