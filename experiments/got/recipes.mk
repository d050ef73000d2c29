# make got-experiments   trains and scores the reasoner, and rewrites experiments/got/results.md
# It takes the variables of `make experiments`, and:
#   RATIONALES   a folder with aqua/, mathqa/ and scienceqa/
#   IMAGES       ScienceQA's images
#   EXAMS        a folder with arc/ and openbookqa/
GOT := experiments/got
GOT_RUNS = $(RUNS)/got
RATIONALES ?= $(DATA)/rationales
IMAGES ?= $(RATIONALES)/scienceqa/images
EXAMS ?= $(DATA)/multiple-choice

.PHONY: got-scores

# $(call arm,NAME,CONFIG,TRAINING,BOTH) trains a reasoner. BOTH are options for scoring it too.
define arm
BOTH_$(1) = $(4)
$(call model,got-$(1)):
	$(DRFACT) got train --out $$(@D) --config $(GOT)/$(2).toml $(3) $(4) && touch $$@
endef

# $(call tested,NAME,SET,FILES)
define tested
got-scores: $(GOT_RUNS)/$(1).$(2).jsonl
$(GOT_RUNS)/$(1).$(2).jsonl: $(call model,got-$(1))
	mkdir -p $$(@D)
	$(DRFACT) got evaluate --reasoner $$(<D) --data $(3) $$(BOTH_$(1)) --out $$@ --json \
		> $$(@:.jsonl=.json)
endef

MATHS = --data $(RATIONALES)/mathqa/*.json* --exclude $(RATIONALES)/aqua/*.json*
SCIENCE = $(RATIONALES)/scienceqa
PICTURES = --captions $(SCIENCE)/captions.json* --images $(IMAGES)
$(foreach kind,graph no-graph,\
	$(eval $(call arm,aqua-$(kind),aqua,$(MATHS) --$(kind)))\
	$(eval $(call tested,aqua-$(kind),aqua,$(RATIONALES)/aqua/test.json*))\
	$(eval $(call arm,scienceqa-$(kind),scienceqa,\
		--data $(SCIENCE)/problems_val_subset.json* --$(kind),$(PICTURES)))\
	$(eval $(call tested,scienceqa-$(kind),scienceqa,$(SCIENCE)/problems_test_subset.json*)))

# The chains come from the untrained model, which has learned from no question.
TAUGHT = --data $(EXAMS)/arc/*-Train.jsonl* $(EXAMS)/openbookqa/train_complete.jsonl* --exclude $(DEV)
$(eval $(call arm,exams-none,exams,$(TAUGHT)))
$(eval $(call arm,exams-bm25,exams,$(TAUGHT),--index $(INDICES)/default --facts bm25))
$(eval $(call arm,exams-chains,exams,$(TAUGHT),--index $(INDICES)/default --model untrained))
$(call model,got-exams-bm25) $(call model,got-exams-chains): | $(call index,default)
$(foreach facts,none bm25 chains,\
	$(eval $(call tested,exams-$(facts),obqa,$(EXAMS)/openbookqa/test_complete.jsonl*))\
	$(eval $(call tested,exams-$(facts),arc-easy,$(EXAMS)/arc/ARC-Easy-Test.jsonl*))\
	$(eval $(call tested,exams-$(facts),arc-challenge,$(EXAMS)/arc/ARC-Challenge-Test.jsonl*)))

$(GOT_RUNS)/speed.json: $(call model,got-exams-chains)
	$(BIN)/python $(GOT)/speed.py $(<D) $(SCIENCE)/problems_test_subset.json* > $@

got-experiments: $(VENV)/.peers
	$(MAKE) got-scores
	$(MAKE) $(GOT_RUNS)/speed.json
	$(BIN)/python $(GOT)/report.py $(GOT_RUNS) $(GOT)/results.md
