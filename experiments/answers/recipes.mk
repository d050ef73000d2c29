# make weights   trains the weights that come with the package, and replaces those in drfact/weights
# make answers   scores them beside a peer, and rewrites experiments/answers/results.md
#   SETS   a folder with NAME-train and NAME-eval, as drfact/weights/MODEL_CARD.md describes
SETS ?= $(DATA)/documents
ANSWERS := $(RUNS)/answers
TAUGHT_ON := clef civicactions pip mkdocs click wordpress pagerduty tts artsy uv fastify poetry \
	mozilla datica opensource
WRITTEN := $(notdir $(wildcard experiments/documents/written/*))
COLLECTIONS := handbook manual policy
EVALUATED := 2wiki hotpotqa musique covidqa

.PHONY: weights answers

$(foreach name,$(TAUGHT_ON) $(COLLECTIONS),$(call index,$(name))): $(call index,%): | install
	$(BIN)/python experiments/documents/fetch.py $* --out $(DATA)/collections
	$(DRFACT) index $(DATA)/collections/$* --out $(@D)

$(foreach name,$(WRITTEN),$(call index,$(name))): $(call index,%): | install
	$(DRFACT) index experiments/documents/written/$* --out $(@D)

$(foreach name,$(EVALUATED),$(call index,$(name))): $(call index,%): | install
	$(DRFACT) index $(SETS)/$*-eval/corpus.jsonl.gz --out $(@D)

$(call index,mix): | install
	$(BIN)/python experiments/weights/mix.py --data $(SETS) --out $(RUNS)/mix
	$(DRFACT) index $(RUNS)/mix/corpus.jsonl --out $(@D)

LESSONS := --mix $(RUNS)/mix --indices $(INDICES)

weights: $(foreach name,mix $(TAUGHT_ON) $(WRITTEN),$(call index,$(name)))
	$(DRFACT) train --index $(<D) --data $(RUNS)/mix/train/*.jsonl --out $(MODELS)/mix \
		--init untrained --encoder-learning-rate 0 --validation 0.05
	$(BIN)/python experiments/weights/ship.py --index $(<D) --model $(MODELS)/mix
	$(BIN)/python experiments/weights/lay_out.py $(LESSONS) --work $(RUNS)/reader
	$(BIN)/python experiments/weights/adapt.py --work $(RUNS)/reader
	$(BIN)/python experiments/weights/calibrate.py $(LESSONS) --work $(RUNS)/reader

MEASURE = $(BIN)/python experiments/answers/run.py

answers: $(foreach name,$(EVALUATED) $(COLLECTIONS),$(call index,$(name))) $(VENV)/.peers
	for name in $(COLLECTIONS); do \
	  $(MEASURE) scores --index $(INDICES)/$$name --out $(ANSWERS)/$$name.scores.json \
	    --questions experiments/documents/questions/$$name.jsonl || exit; \
	done
	for measure in scores excluded peer; do for name in $(EVALUATED); do \
	  $(MEASURE) $$measure --index $(INDICES)/$$name --out $(ANSWERS)/$$name.$$measure.json \
	    --questions $(SETS)/$$name-eval/questions.jsonl.gz \
	    --corpus $(SETS)/$$name-eval/corpus.jsonl.gz || exit; \
	done; done
	$(BIN)/python experiments/answers/report.py $(ANSWERS) > experiments/answers/results.md
