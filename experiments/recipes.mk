# make experiments   trains and scores every system, and rewrites experiments/results.md
# It takes the variables of `make indices`, and:
#   QUESTIONS  OpenCSR's folder, with ARC/, OBQA/ and QASC/
#   ARC        ARC's training files in AI2's JSONL, which are converted and learned too
# Finished steps are skipped, and an interrupted one resumes.
QUESTIONS ?= $(DATA)/opencsr
MODELS ?= models
RUNS ?= runs

DEV = $(QUESTIONS)/*/linked_dev.jsonl*
ARC_TRAIN := $(if $(ARC),$(RUNS)/arc/train.jsonl)
LABELS = --data $(QUESTIONS)/*/linked_train.jsonl* $(ARC_TRAIN) --exclude $(DEV)
TRAIN := $(BIN)/python -m drfact.train
SYSTEMS := bm25 untrained cloze paper default default-1-hop

.DELETE_ON_ERROR:

experiments: indices
	$(MAKE) $(SYSTEMS:%=$(RUNS)/%.jsonl)
	$(BIN)/python experiments/tables.py $(RUNS) experiments/results.md

$(RUNS)/arc/train.jsonl:
	mkdir -p $(@D)
	$(DRFACT) convert $(ARC) --vocab $(VOCAB) > $@

$(MODELS)/cloze/manifest.json: $(INDICES)/default/manifest.json
	$(TRAIN) --index $(<D) --out $(@D) --hops 1

$(MODELS)/default/manifest.json: $(MODELS)/cloze/manifest.json $(ARC_TRAIN)
	$(TRAIN) --index $(INDICES)/default --out $(@D) $(LABELS) --init $(<D) --hops 3

$(MODELS)/paper/manifest.json: $(INDICES)/paper/manifest.json $(ARC_TRAIN)
	$(TRAIN) --index $(<D) --out $(@D) $(LABELS)

EVALUATE = mkdir -p $(@D) && $(DRFACT) evaluate --data $(DEV) --out $@ --json > $(@:.jsonl=.json)

$(RUNS)/bm25.jsonl: $(INDICES)/default/manifest.json
	$(EVALUATE) --index $(<D) --method bm25

$(RUNS)/untrained.jsonl: $(INDICES)/default/manifest.json
	$(EVALUATE) --index $(<D)

$(RUNS)/default-1-hop.jsonl: $(MODELS)/default/manifest.json
	$(EVALUATE) --index $(INDICES)/default --model $(<D) --hops 1

$(RUNS)/%.jsonl: $(MODELS)/%/manifest.json
	$(EVALUATE) --index $(INDICES)/$(if $(filter paper,$*),paper,default) --model $(<D)
