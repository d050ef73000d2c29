# make indices                         GenericsKB-Best and the paper's vocabulary, downloaded
# make indices CORPUS="a.txt b.jsonl"  files on disk; add VOCAB=FILE, or the concepts are mined
# PRESETS=default builds one index. ENCODER takes a Hub id or a folder.
# Each line or record is one fact; SPLIT=1 cuts them into sentences.
PRESETS ?= default paper
INDICES ?= indices
DATA ?= data

ifndef CORPUS
CORPUS := $(DATA)/GenericsKB-Best.tsv.gz
VOCAB ?= $(DATA)/opencsr/gkb_best.vocab.txt
indices: fetch
endif

INDEX = $(DRFACT) index $(CORPUS) $(if $(VOCAB),--vocab $(VOCAB)) $(if $(SPLIT),,--no-split)

.PHONY: fetch
fetch: install
	$(DRFACT) fetch --out $(DATA)

# Each preset has its own S, and takes every other stage from the index before it.
indices: install
	reuse=; for preset in $(PRESETS); do \
	  $(INDEX) --out $(INDICES)/$$preset --preset $$preset $$reuse \
	    $(if $(ENCODER),--encoder $(ENCODER)) || exit; \
	  reuse="--reuse $(INDICES)/$$preset"; \
	done
