"""Define the training loss of each of the reasoner's two stages."""

import numpy as np

from drfact.backends.keras import Tensors, keras, ops
from drfact.got.config import ReasonerTraining
from drfact.got.decoding import Decoder
from drfact.got.network import Network, on_tensorflow
from drfact.got.prompts import Prompt
from drfact.got.saved import SavedReasoner
from drfact.got.t5 import BARRED
from drfact.training.loop import Task


def task(
    stage: str, plan: list[list[Prompt]], model: SavedReasoner, run: ReasonerTraining
) -> tuple[Network, Task]:
    """Build one stage's network, and the task that trains it.

    The rationale stage learns to predict each token of the rationale. The answer stage learns to
    tell the right option from the others, by a softmax over the log-probabilities of their texts.

    Args:
        stage: "rationale" or "answer".
        plan: the batch of prompts for each training step.
        model: supplies the pretrained T5 and the network's settings.
        run: the training settings.

    Returns:
        The network, and the task to pass to `fit`.
    """
    keras.utils.set_random_seed(run.seed)
    network, prompter = model.network(stage), model.prompter
    network.dropout = run.dropout
    functions = on_tensorflow(network, mixed=run.mixed_precision)
    decoder = Decoder(functions, model.t5, model.config.graph, model.images)

    def losses(step: int) -> Tensors:
        prompts = plan[step]
        dropout_inputs = {"seed": np.array([run.seed ^ step, 0], np.int32)} if run.dropout else {}
        if stage == "rationale":
            texts = [[prompter.rationale(prompt.problem)] for prompt in prompts]
            scores, masks = decoder.score(prompts, texts, **dropout_inputs)
            return {stage: -ops.sum(scores * masks[:, 0]) / masks.sum()}
        scores, masks = decoder.score(
            prompts, [prompter.options(p.problem) for p in prompts], **dropout_inputs
        )
        totals = ops.sum(ops.expand_dims(scores, 1) * masks, axis=-1) + (1 - masks.max(-1)) * BARRED
        right = np.eye(masks.shape[1], dtype=np.float32)[[p.problem.answer or 0 for p in prompts]]
        return {stage: -ops.sum(ops.log_softmax(totals) * right) / len(prompts)}

    groups = [(network.t5.trainable_variables, run.learning_rate)]
    if network.fusion:
        groups.append((network.fusion.trainable_variables, run.fusion_learning_rate))
    return network, Task(groups, [range(len(plan))], losses, dict)
