"""The source of the loss and the training loop."""

from textwrap import indent

from nnlab.engine.config import TrainingConfig
from nnlab.engine.freezing import find_frozen_layers
from nnlab.engine.layers.dense import Ridge
from nnlab.engine.layers.normalization import BatchNorm
from nnlab.engine.layers.variational import GaussianLatent
from nnlab.engine.muon import find_hidden_matrices
from nnlab.engine.schedules import WARMUP_START_FACTOR
from nnlab.engine.spans import get_span
from nnlab.exports.pytorch.network import TorchNetwork, format_reference
from nnlab.models.model import Model
from nnlab.models.tasks import TASKS, Classification

ROW_LOSSES = {  # by (loss, output). The logits z and the targets y are both (..., K).
    ("quadratic", "identity"): "(z - y).square().sum(-1) / 2",
    ("quadratic", "sigmoid"): "(z.sigmoid() - y).square().sum(-1) / 2",
    ("quadratic", "softmax"): "(z.softmax(-1) - y).square().sum(-1) / 2",
    ("cross-entropy", "softmax"): "-(y * z.log_softmax(-1)).sum(-1)",
    ("cross-entropy", "sigmoid"): (
        'F.binary_cross_entropy_with_logits(z, y, reduction="none").sum(-1)'
    ),
    ("mse", "identity"): "(z - y).square().mean(-1)",
    ("mae", "identity"): "(z - y).abs().mean(-1)",
    ("huber", "identity"): 'F.huber_loss(z, y, reduction="none").mean(-1)',
    ("perceptron", "step"): "((F.one_hot(z.argmax(-1), z.shape[-1]) - y) * z).sum(-1)",
    ("hinge", "step"): "(1 - (y * z).sum(-1) + z.where(y == 0, -math.inf).max(-1).values).relu()",
}
SINGLE_OUTPUT_ROW_LOSSES = {
    ("perceptron", "step"): "(((z > 0).float() - y) * z).sum(-1)",
    ("hinge", "step"): "(1 - (2 * y - 1) * z).relu().sum(-1)",
}
SCHEDULES = {
    "constant": "1.0",
    "step": "1.0 if progress < 0.5 else 0.1 if progress < 0.75 else 0.01",
    "cosine": "(1 + math.cos(math.pi * progress)) / 2",
    "linear": "1 - progress",
}
OPTIMIZERS = {
    "sgd": "torch.optim.SGD(groups, lr)",
    "momentum": "torch.optim.SGD(groups, lr, momentum={momentum})",
    "rmsprop": "torch.optim.RMSprop(groups, lr)",
    "adam": "torch.optim.Adam(groups, lr, betas={betas})",
    "adamw": "torch.optim.AdamW(groups, lr, betas={betas})",
    "muon": "torch.optim.AdamW(groups, lr, betas={betas})",
}
MUON_CLASS = '''
class Muon(torch.optim.Optimizer):
    """Orthogonalized momentum. Unlike torch.optim.Muon, it takes convolution kernels too."""

    def __init__(self, params, lr, momentum, weight_decay):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            lr, momentum = group["lr"], group["momentum"]
            for p in group["params"]:
                velocity = self.state[p].setdefault("velocity", torch.zeros_like(p))
                velocity.mul_(momentum).add_(p.grad)
                x = (p.grad + momentum * velocity).flatten(1)
                is_tall = x.shape[0] > x.shape[1]
                x = (x.T if is_tall else x) / x.norm().clamp(min=1e-7)
                for _ in range(5):  # Newton-Schulz iteration
                    gram = x @ x.T
                    x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
                update = (x.T if is_tall else x).reshape_as(p) * 0.2 * math.sqrt(max(x.shape))
                p.mul_(1 - lr * group["weight_decay"]).sub_(lr * update)
'''


def format_training(model: Model, config: TrainingConfig, network: TorchNetwork) -> str:
    """Return `compute_loss` and `train`, or a comment if a plugin's component prevents them."""
    if not model.loss.kernel:
        return f"\n# No training loop: the loss {config.loss!r} has no PyTorch form.\n"
    if config.optimizer not in OPTIMIZERS:
        return f"\n# No training loop: the optimizer {config.optimizer!r} has no PyTorch form.\n"
    frozen_layers = find_frozen_layers(model.network, config.freeze)
    frozen_layers += [layer for layer in network.layers.values() if isinstance(layer, Ridge)]
    frozen = [path for path, x in network.layers.items() if x in frozen_layers and x.parameters()]
    muon_keys = _find_muon_keys(model, network, frozen) if config.optimizer == "muon" else []
    batch_size = config.batch_size or "None"
    signature = f"network, x, y, epochs={config.epochs}, batch_size={batch_size}, lr={config.lr}"
    body = [
        '"""Train on encoded inputs x and targets y, and return the mean loss of each epoch."""',
        *_list_differences(config, network),
        *(f"{format_reference(path)}.requires_grad_(False)" for path in frozen),
        *_format_optimizers(config, muon_keys),
        *_format_loop(model, config, network, frozen, bool(muon_keys)),
    ]
    functions = [
        _format_function("compute_loss", *_format_loss(model, config)),
        _format_function("compute_lr_factor", "progress", _format_schedule(config)),
        _format_function("train", signature, body),
    ]
    return "\n".join([MUON_CLASS, *functions] if muon_keys else functions)


def _format_function(name: str, signature: str, lines: list[str]) -> str:
    return f"\ndef {name}({signature}):\n{indent('\n'.join(lines), '    ')}\n"


def _uses_class_weights(model: Model, config: TrainingConfig) -> bool:
    return config.class_weights == "balanced" and TASKS[model.problem.task].predicts_label


def _format_loss(model: Model, config: TrainingConfig) -> tuple[str, list[str]]:
    """Return the signature and the body of `compute_loss`."""
    key, output_count = (model.loss.name, model.loss.output), model.problem.outputs
    smoothing, is_weighted = config.label_smoothing, _uses_class_weights(model, config)
    if key == ("cross-entropy", "softmax") and not is_weighted:
        option = f", label_smoothing={smoothing}" if smoothing else ""
        arguments = "z.flatten(0, 1), y.flatten()" if model.network.output_shape[1:] else "z, y"
        return "z, y", [f"return F.cross_entropy({arguments}{option})"]
    lines = ["row_weights = class_weights[y]"] if is_weighted else []
    if isinstance(TASKS[model.problem.task], Classification):
        one_hot = f"F.one_hot(y, {output_count})" if output_count > 1 else "y[:, None]"
        lines.append(f"y = {one_hot}.float()")
    if smoothing:
        lines.append(f"y = (1 - {smoothing}) * y + {smoothing} / {max(output_count, 2)}")
    losses = (ROW_LOSSES | SINGLE_OUTPUT_ROW_LOSSES if output_count == 1 else ROW_LOSSES)[key]
    lines.append(f"losses = {losses}")
    if is_weighted:
        return "z, y, class_weights", [*lines, "return (row_weights * losses).mean()"]
    return "z, y", [*lines, "return losses.mean()"]


def _format_schedule(config: TrainingConfig) -> list[str]:
    lines = []
    if warmup := config.warmup:
        lines = [
            f"if progress < {warmup}:  # warm-up",
            f"    return {WARMUP_START_FACTOR} + {1 - WARMUP_START_FACTOR} * progress / {warmup}",
            f"progress = (progress - {warmup}) / (1 - {warmup})",
        ]
    return [*lines, f"return {SCHEDULES[config.schedule]}"]


def _list_differences(config: TrainingConfig, network: TorchNetwork) -> list[str]:
    has_ridge = any(isinstance(layer, Ridge) for layer in network.layers.values())
    differences = {
        "the initial weights and the random numbers are PyTorch's": True,
        "it keeps the last epoch, not the best on validation rows": config.keep == "best",
        "it does not solve the ridge regression, so load the saved weights first": has_ridge,
        "it does not stop early": config.early_stopping,
        f"it omits the augmentation {config.augment!r}": config.augment,
        "it does not replay edits made during the run": True,
    }
    items = [f"# - {text}" for text, applies in differences.items() if applies]
    return ["# Differences from nnlab:", *items]


def _find_muon_keys(model: Model, network: TorchNetwork, frozen_paths: list[str]) -> list[str]:
    starts = {matrix.span.start for matrix in find_hidden_matrices(model.network)}
    prefixes = tuple(f"{path}." for path in frozen_paths)
    frozen = {p for key, p in network.parameters.items() if key.startswith(prefixes)}
    keys = {p: key for key, p in network.parameters.items() if p not in frozen}
    return [key for p, key in keys.items() if get_span(model.network, p).start in starts]


def _format_optimizers(config: TrainingConfig, muon_keys: list[str]) -> list[str]:
    lines = [
        "parameters = [p for p in network.parameters() if p.requires_grad]",
        "weights = [p for p in parameters if p.ndim > 1]  # biases and gains do not decay",
    ]
    decay, decayed = config.weight_decay, "weights"
    if muon_keys:
        lines += ["hidden = [", *(f"    {format_reference(key)}," for key in muon_keys), "]"]
        lines.append(f"muon = Muon(hidden, lr, momentum={config.momentum}, weight_decay={decay})")
        decayed = "[p for p in weights if p not in set(hidden)]"
    optimizer = OPTIMIZERS[config.optimizer].format(momentum=config.momentum, betas=config.betas)
    return [
        *lines,
        "groups = [",
        f'    {{"params": {decayed}, "weight_decay": {decay}}},',
        '    {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},',
        "]",
        f"optimizer = {optimizer}",
    ]


def _format_loop(
    model: Model, config: TrainingConfig, network: TorchNetwork, frozen: list[str], has_muon: bool
) -> list[str]:
    setup = ["batch_size, history = batch_size or len(x), []"]
    groups = "optimizer.param_groups" + (" + muon.param_groups" if has_muon else "")
    step = [
        f"for group in {groups}:",
        '    group["lr"] = lr * compute_lr_factor((epoch + start / len(x)) / epochs)',
        "rows = order[start : start + batch_size]",
        "network.train()",
    ]
    for path, layer in network.layers.items():
        if isinstance(layer, BatchNorm) and path in frozen:
            step.append(f"{format_reference(path)}.eval()  # frozen")
        elif isinstance(layer, BatchNorm) and layer.output_shape == layer.gain.value.shape:
            step.append(f"{format_reference(path)}.train(len(rows) > 1)  # one row has no variance")
    arguments = "network(x[rows]), y[rows]"
    if _uses_class_weights(model, config):
        setup.append("counts = y.bincount()")
        setup.append("class_weights = len(y) / (counts.count_nonzero() * counts.clamp(min=1))")
        arguments += ", class_weights"
    latents = [path for path, x in network.layers.items() if isinstance(x, GaussianLatent)]
    terms = [f"compute_loss({arguments})", *(f"{format_reference(path)}.kl" for path in latents)]
    step += [f"loss = {' + '.join(terms)}", "network.zero_grad()", "loss.backward()"]
    if config.clip:
        step.append(f"nn.utils.clip_grad_norm_(parameters, {config.clip})")
    if config.l1_decay:
        step += ["for p in weights:", f"    p.grad += {config.l1_decay} * p.detach().sign()  # L1"]
    step += ["optimizer.step()", *(["muon.step()"] if has_muon else [])]
    return [
        *setup,
        "for epoch in range(epochs):",
        "    order, loss_sum = torch.randperm(len(x)), 0.0",
        "    for start in range(0, len(x), batch_size):",
        *(f"        {line}" for line in step),
        "        loss_sum += loss.item() * len(rows)",
        "    history.append(loss_sum / len(x))",
        "return history",
    ]
