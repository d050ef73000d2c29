# make experiments   trains and scores every system, and rewrites experiments/results.md
# It takes the variables of `make indices`, and:
#   QUESTIONS   OpenCSR's folder, with ARC/, OBQA/ and QASC/
#   ARC         ARC's training files in AI2's JSONL, which are converted and learned too
#   QASC        QASC questions with their gold facts, for the measure of chains
#   RERANK_TOP  answers that a re-ranker reads; the paper's 500 wants a GPU
# Finished steps are skipped, an interrupted one resumes, and `make -j2` runs two at once.
QUESTIONS ?= $(DATA)/opencsr
MODELS ?= models
RUNS ?= runs
RERANK_TOP ?= 100
STRONG_ENCODER ?= sentence-transformers/all-MiniLM-L12-v2

DEV = $(QUESTIONS)/*/linked_dev.jsonl*
ARC_TRAIN := $(if $(ARC),$(RUNS)/arc/train.jsonl)
LABELS = --data $(QUESTIONS)/*/linked_train.jsonl* $(ARC_TRAIN) --exclude $(DEV)
index = $(INDICES)/$(1)/manifest.json
model = $(MODELS)/$(1)/manifest.json

.DELETE_ON_ERROR:
.PHONY: scores

$(VENV)/.plots: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[plots]"
	touch $@

# Times are taken last, when nothing else runs.
experiments: indices $(VENV)/.plots
	$(MAKE) scores
	$(MAKE) -j1 $(TIMED:%=$(RUNS)/%.time.json)
	$(BIN)/python experiments/tables.py $(RUNS) experiments/results.md
	$(BIN)/python experiments/plots.py $(RUNS) experiments

$(RUNS)/arc/train.jsonl:
	mkdir -p $(@D)
	$(DRFACT) convert $(ARC) --vocab $(VOCAB) > $@

# Indices beyond the two presets.

REINDEX = $(INDEX) --out $(@D) --reuse $(INDICES)/default

$(call index,drkit): $(call index,default)
	$(REINDEX) --mention-vectors $(if $(ENCODER),--encoder $(ENCODER)) && touch $@

$(call model,dpr): $(call index,default) $(ARC_TRAIN)
	$(DRFACT) pretrain --index $(<D) --out $(@D) $(LABELS) --epochs 2 && touch $@

$(call index,dpr): $(call model,dpr)
	$(REINDEX) --encoder $(<D) && touch $@

$(call index,strong): $(call index,default)
	$(REINDEX) --encoder $(STRONG_ENCODER) && touch $@

# $(call scored,NAME,INDEX,MODEL,OPTIONS) scores a system on dev, and can time it.
define scored
SYSTEM_$(1) := --index $(INDICES)/$(2) $(if $(3),--model $(MODELS)/$(3)) $(4)
scores: $(RUNS)/$(1).jsonl
$(RUNS)/$(1).jsonl: $(call index,$(2)) $(if $(3),$(call model,$(3)))
	mkdir -p $$(@D)
	$(DRFACT) evaluate $$(SYSTEM_$(1)) --data $(DEV) --out $$@ --json > $$(@:.jsonl=.json)
endef

# $(call trained,NAME,INDEX,INIT,OPTIONS,SCORING) trains a model, and scores it.
define trained
$(call model,$(1)): $(call index,$(2)) $(if $(3),$(call model,$(3))) $(ARC_TRAIN)
	$(DRFACT) train --index $$(<D) --out $$(@D) $(if $(3),--init $(MODELS)/$(3)) $(4) && touch $$@
$(call scored,$(1),$(2),$(1),$(5))
endef

$(eval $(call scored,bm25,default,,--method bm25))
$(eval $(call scored,dense,default,,--method dpr))
$(eval $(call scored,dpr,dpr,,--method dpr))
$(eval $(call scored,untrained,default,,--model untrained))
$(eval $(call trained,frequency,default,,--method frequency $(LABELS)))
$(eval $(call trained,no-facts,default,,--method no-facts $(LABELS)))
$(eval $(call trained,no-facts-cloze,default,,--method no-facts))
$(eval $(call trained,no-facts-both,default,no-facts-cloze,$(LABELS)))
$(eval $(call trained,drkit,drkit,,--method drkit $(LABELS)))
$(eval $(call trained,paper,paper,,$(LABELS)))
$(eval $(call trained,paper-cloze,paper,,--hops 1))
$(eval $(call trained,paper-both,paper,paper-cloze,--hops 4 $(LABELS)))
$(eval $(call trained,cloze,default,,--init untrained,--hops 3))
$(eval $(call trained,default,default,cloze,--composed 0.06 $(LABELS)))
$(eval $(call scored,default-1-hop,default,default,--hops 1))
$(eval $(call scored,default-3-hops,default,default,--hops 3))

# Ablations, and the stronger encoder: one epoch, and no cloze questions first.
# All hops are forced. The paper's depth counts the steps after the first facts.

ablated = $(eval $(call trained,$(1)-$(2),$(1),,--init untrained --epochs 1 $(3) $(LABELS),\
	$(if $(filter --hops,$(3)),$(3),$(if $(filter default,$(1)),--hops 3))))
$(foreach depth,1 2 3,$(call ablated,default,depth-$(depth),--hops $(depth)))
$(call ablated,paper,depth-1,--hops 2)
$(call ablated,paper,depth-2,--hops 3)
$(call ablated,paper,depth-3,--hops 4)
$(foreach preset,default paper,\
	$(call ablated,$(preset),no-evidence,--evidence-weight 0 --search-weight 0)\
	$(call ablated,$(preset),no-self-following,--self-follow 1))
$(call ablated,strong,depth-1,--hops 1)

# Re-rankers. Each learns from the answers of trained `default`.

RERANKER = $(DRFACT) train --method reranker --index $(INDICES)/default --base $(<D) --out $(@D) \
	$(LABELS)

$(call model,reranker): $(call model,default)
	$(RERANKER) && touch $@

$(call model,chain-reranker): $(call model,default)
	$(RERANKER) --read-chains --negatives 5 --encoder cross-encoder/ms-marco-MiniLM-L6-v2 && touch $@

# $(call reranked,RERANKER,NAME,INDEX,MODEL,OPTIONS)
define reranked
$(call scored,$(2)+$(1),$(3),$(4),$(5) --rerank $(MODELS)/$(1) --rerank-top $(RERANK_TOP))
$(RUNS)/$(2)+$(1).jsonl: $(call model,$(1))
endef

$(eval $(call reranked,reranker,bm25,default,,--method bm25))
$(eval $(call reranked,reranker,dpr,dpr,,--method dpr))
$(foreach name,drkit paper default,$(eval $(call reranked,reranker,$(name),$(name),$(name))))
$(eval $(call reranked,chain-reranker,default,default,default))

# Chains, and seconds per question.

scores: $(RUNS)/reasons.json $(if $(QASC),$(RUNS)/gold-chains.json)

$(RUNS)/reasons.json: $(call model,default)
	$(BIN)/python experiments/reasons.py $(SYSTEM_default) --data $(DEV) > $@

$(call index,gold): $(call index,default)
	$(BIN)/python experiments/gold_chains.py --questions $(QASC) --index $(<D) --out $(@D) \
		$(if $(VOCAB),--vocab $(VOCAB)) && touch $@

$(RUNS)/gold-chains.json: $(call index,gold) $(call model,cloze) $(call model,default)
	$(BIN)/python experiments/gold_chains.py --questions $(QASC) --index $(<D) \
		--models $(MODELS)/cloze $(MODELS)/default > $@

TIMED := bm25 dpr drkit paper default default-3-hops default+reranker default+chain-reranker \
	default-depth-1 strong-depth-1

$(RUNS)/%.time.json: $(RUNS)/%.jsonl
	$(BIN)/python experiments/timing.py $(SYSTEM_$*) --data $(DEV) > $@
