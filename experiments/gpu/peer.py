"""The peer: the same encoder in plain torch, and exact search over the same vectors."""

from importlib.util import find_spec

from inputs import TOP
from stage import Stage

from drfact.encoding.tokens import pad
from drfact.index.index import Index
from drfact.runtime.budget import LARGEST_BATCH


def peer(stage: Stage) -> None:
    """Measure questions a second from tokens, for one hop that returns ten facts."""
    if not (find_spec("torch") and find_spec("transformers")):
        stage.record("skipped", "The peer needs torch and transformers.")
        return
    with stage.timed("loading torch"):
        import torch
        from torch.nn.functional import normalize
        from transformers import AutoModel

    gpu = torch.cuda.is_available()
    if not (gpu or stage.options.rehearse):
        raise RuntimeError("torch finds no GPU.")
    device, name = ("cuda", torch.cuda.get_device_name()) if gpu else ("cpu", "CPU")
    stage.record("device", f"{name}, torch {torch.__version__}")
    index, half = Index(stage.index), torch.float16 if gpu else torch.float32
    model = AutoModel.from_pretrained(stage.inputs.encoder).to(device, half).eval()
    vectors = normalize(torch.tensor(index.vectors.codes, device=device).float()).to(half)

    texts = stage.inputs.questions(stage.options.questions)
    size = min(LARGEST_BATCH, len(texts))
    texts = sorted(texts[: len(texts) // size * size], key=len)
    tokens = [encoding.ids for encoding in index.checkpoint.tokenizer().encode_batch(texts)]
    batches = [pad(tokens[at : at + size]) for at in range(0, len(texts), size)]

    @torch.inference_mode()
    def search() -> None:
        found = []
        for batch in batches:
            ids, attend = (torch.from_numpy(batch[k]).to(device) for k in ("tokens", "attend"))
            states = model(ids, attend.long()).last_hidden_state
            queries = normalize((states * attend[:, :, None]).sum(dim=1)).to(half)
            found += (queries @ vectors.T).topk(TOP)
        for tensor in found:
            tensor.cpu()

    with stage.timed("warming"):
        search()
    with stage.alone():
        stage.record("from_tokens_a_second", stage.rate(len(texts), search))
