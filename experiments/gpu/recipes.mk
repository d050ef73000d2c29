# make bench-gpu   times answering and training on this machine's GPU, at the paper's size
# make pack-gpu    packs that benchmark for a machine with JAX and no network
# They take the variables of `make experiments`, and:
#   PACK          the pack's folder; delete it to pack other data
#   GPU_OPTIONS   options of experiments/gpu/run.py, such as "--rehearse --facts 5000"
# KERAS_BACKEND=jax chooses JAX where TensorFlow is installed too.
PACK ?= $(RUNS)/gpu-pack
PACKER = $(BIN)/python experiments/gpu/pack.py --out $(PACK) --corpus $(CORPUS) --vocab $(VOCAB) \
	--train $(TRAIN) --dev $(DEV)

.PHONY: bench-gpu pack-gpu

pack-gpu: install
	$(PACKER)

bench-gpu: install
	$(PACKER) --data-only
	$(BIN)/python experiments/gpu/run.py --data $(PACK)/data.tar.xz --out $(RUNS)/gpu.json $(GPU_OPTIONS)
